import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, rel_entr
from sklearn.metrics import roc_auc_score

from pgvi import batches, pard, training
from pgvi.errors import DivergenceError, InputError

LABELS = 4
MODEL = pard.Model(LABELS, inference_hidden=(16,), generative_hidden=(8,))
PROBLEM = pard.Problem(model=MODEL, batch_size=64)
LABEL_SETS = np.array(list(itertools.product((0.0, 1.0), repeat=LABELS)), np.float32)


def probability(means, values):
    return np.prod(np.where(values > 0, means, 1 - means), axis=-1)


@pytest.fixture(scope="module", params=[0, 1])
def enumerated(request):
    """One row of features with every candidate set s, and tables over (s, y), at lopsided
    parameters."""
    rng = np.random.default_rng(request.param)
    features = np.tile(rng.normal(size=3).astype(np.float32), (len(LABEL_SETS), 1))
    shapes = pard.init(MODEL, jax.random.key(0), features)
    params = jax.tree.map(lambda leaf: 0.6 * rng.normal(size=leaf.shape).astype("f"), shapes)
    false_tag = expit(MODEL.generative.apply(params["generative"], features, LABEL_SETS))
    likelihood = probability(np.maximum(false_tag, LABEL_SETS), LABEL_SETS[:, None])
    prior = probability(np.asarray(pard.predict_proba(MODEL, params, features))[0], LABEL_SETS)
    belief = np.asarray(pard.posterior(MODEL, params, features, LABEL_SETS))
    bound = pard.elbo(MODEL, params, jax.random.key(1), features, LABEL_SETS, 1.0, 1e-3, 20_000)
    return bound, likelihood, prior, probability(belief[:, None], LABEL_SETS)


def test_the_kl_is_the_sum_over_all_label_sets(enumerated):
    bound, _, prior, posterior = enumerated
    np.testing.assert_allclose(bound.kl, rel_entr(posterior, prior).sum(axis=1), rtol=1e-4)


def test_the_unrelaxed_elbo_is_exact_and_below_the_log_likelihood(enumerated):
    bound, likelihood, prior, posterior = enumerated
    evidence = likelihood @ prior
    assert evidence.sum() == pytest.approx(1, abs=1e-5)
    expected = np.sum(posterior * np.log(np.where(posterior > 0, likelihood, 1)), axis=1)
    np.testing.assert_allclose(bound.reconstruction, expected, atol=0.06)
    gap = np.log(evidence) - (expected - bound.kl)
    exact_posterior = likelihood * prior / evidence[:, None]
    np.testing.assert_allclose(gap, rel_entr(posterior, exact_posterior).sum(axis=1), atol=1e-3)
    assert (bound.value < np.log(evidence) + 1e-3).all()


@pytest.fixture(scope="module")
def tagged():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(640, 6)) * (rng.random((640, 6)) < 0.7)).astype(np.float32)
    weights = 3 * rng.normal(size=(6, LABELS))
    labels = rng.random((640, LABELS)) < expit(features @ weights - 2)
    return features, labels, labels | (rng.random(labels.shape) < 0.3), weights


def fit(tagged, key=0, epochs=3, **hyper):
    features, _, candidates, _ = tagged
    return pard.fit(PROBLEM, features, candidates, key, hyper, epochs=epochs)


def test_training_finds_the_false_tags_and_the_predictor(tagged):
    features, labels, candidates, weights = tagged
    params = fit(tagged, epochs=100, learning_rate=1e-2).params
    posterior = np.asarray(pard.posterior(MODEL, params, features, candidates))
    assert not posterior[~candidates].any()
    assert roc_auc_score(labels[candidates], posterior[candidates]) > 0.8
    learnt = params["prediction"]["params"]["Linear_0"]["kernel_0"]
    assert np.corrcoef(learnt.ravel(), weights.ravel())[0, 1] > 0.85


def test_a_seed_fixes_the_result(tagged):
    first, again, other = (fit(tagged, key).history["loss"] for key in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_vmapped_sweep_of_sparse_rows_equals_separate_dense_runs(tagged):
    features, _, candidates, _ = tagged
    hypers = training.grid(alpha=[1, 2], learning_rate=[1e-3, 1e-2])
    sparse = scipy.sparse.csr_array(features), scipy.sparse.csr_array(candidates)
    swept = pard.sweep(PROBLEM, *sparse, [0, 1, 2, 3], hypers, epochs=3, width=4)
    for key, (hyper, result) in enumerate(zip(hypers, swept, strict=True)):
        alone = fit(tagged, key, **hyper)
        np.testing.assert_allclose(result.history["loss"], alone.history["loss"], rtol=1e-4)


def test_an_epoch_makes_no_transfer_to_the_host(tagged):
    features, _, candidates, _ = tagged
    rows = batches.prepare((scipy.sparse.csr_array(features), candidates))
    inputs = training.Inputs(rows, len(features), rows, 3)
    start = jnp.zeros(2, jnp.uint32), pard.DEFAULT_HYPER, inputs
    state = training._start.plain.eval_shape(PROBLEM, 16, False, *start)
    program = training._advance.plain.lower(PROBLEM, None, False, state, *start[1:], 1).as_text()
    assert "stablehlo.while" in program
    assert not any(word in program for word in ("callback", "outfeed", "stablehlo.send"))


def test_mistakes_are_named(tagged):
    features, _, candidates, _ = tagged
    with pytest.raises(InputError, match=r"shape \(640, 4\), not \(640, 3\)"):
        pard.fit(PROBLEM, features, candidates[:, :3], 0)
    with pytest.raises(InputError, match="unknown hyper-parameters"):
        fit(tagged, rate=1)
    with pytest.raises(InputError, match="only 0 and 1"):
        pard.fit(PROBLEM, features, 2 * candidates - 1, 0)
    with pytest.raises(DivergenceError, match="diverged"):
        fit(tagged, learning_rate=1e30)
