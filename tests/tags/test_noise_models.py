"""The closed forms against enumeration, and the rates and corrections against known ones."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from pgvi.data.label_noise import add_false_tags
from pgvi.pard import crossfit, rates, verdicts
from pgvi.pard.members import Perceptrons
from pgvi.pard.noise import Noise, exact_elbo, log_likelihood, posterior

LABEL_SETS = np.array(list(itertools.product([False, True], repeat=4)))
seeds = st.integers(0, 10_000)


def lopsided(seed):
    rng = np.random.default_rng(seed)
    noise = Noise(rng.uniform(0.05, 0.4, 4), rng.uniform(0.01, 0.3, 4))
    return noise, rng.normal(-1, 2, 4), rng.random(4) < 0.5


def joint(noise, logits, tags):
    """p(s, y|x) for every label set y."""
    prior = np.where(LABEL_SETS, expit(logits), expit(-logits))
    tagged = np.where(LABEL_SETS, 1 - noise.miss_rate, noise.false_rate)
    return np.prod(prior * np.where(tags, tagged, 1 - tagged), axis=1)


@given(seeds)
def test_likelihood_and_posterior_equal_enumeration(seed):
    noise, logits, tags = lopsided(seed)
    weights = joint(noise, logits, tags)
    assert log_likelihood(noise, logits, tags).sum() == pytest.approx(np.log(weights.sum()), 1e-4)
    belief = posterior(noise, logits, tags)
    np.testing.assert_allclose(belief, weights @ LABEL_SETS / weights.sum(), atol=1e-4)


@given(seeds)
def test_the_bound_is_tight_at_the_posterior_and_lower_elsewhere(seed):
    noise, logits, tags = lopsided(seed)
    exact, best = np.log(joint(noise, logits, tags).sum()), posterior(noise, logits, tags)
    assert exact_elbo(noise, logits, tags, best).value == pytest.approx(exact, abs=1e-4)
    assert exact_elbo(noise, logits, tags, best**2).value < exact


@given(seeds, st.integers(0, 15))
def test_the_bound_of_a_verified_row_is_its_joint_probability(seed, index):
    noise, logits, tags = lopsided(seed)
    bound = exact_elbo(noise, logits, tags, LABEL_SETS[index].astype(float))
    assert bound.value == pytest.approx(np.log(joint(noise, logits, tags)[index]), abs=1e-3)


def test_a_member_follows_the_likelihood_of_the_rows_that_it_does_not_hold_out():
    rng = np.random.default_rng(0)
    members, noise = Perceptrons(count=2, labels=4, hidden=3), lopsided(0)[0]
    features, tags = rng.normal(size=(6, 5)), rng.random((6, 4)) < 0.5
    known, fold = np.zeros((6, 4)), np.arange(6) % 2
    known[0, :2] = 1, 2
    params = crossfit.start(members, rng, features).params
    settings = crossfit.Settings(noise, *[0.0] * 7)

    def loss(params):
        batch = features, tags, known, fold, params
        return crossfit.CrossFit(members=members).loss([params], batch, jax.random.key(0), settings)

    def exact(params):
        logits = members.apply(params, jnp.asarray(features)) + params["bias"]
        cells = log_likelihood(noise, logits, jnp.asarray(tags), known)
        return -(cells[0, 1::2].sum() + cells[1, ::2].sum()) / 12

    found = jax.jit(jax.grad(loss, has_aux=True))(params)[0]
    jax.tree.map(
        partial(np.testing.assert_allclose, atol=1e-5), found, jax.jit(jax.grad(exact))(params)
    )


def test_tags_compete_for_the_expected_count_in_numpy_and_jax():
    noise = Noise(0.1, true_base=1.0, true_share=0.0, count_precision=50.0)
    logits, tags = np.array([-1.0, -1.5, -2.0, 0.0]), np.array([True, True, True, False])
    result = posterior(noise, logits, tags)
    assert result[:3].sum() == pytest.approx(1, abs=0.15)
    np.testing.assert_allclose(np.diff(logit(result[:3])), -0.5)
    traced = posterior(noise, jnp.asarray(logits), jnp.asarray(tags))
    np.testing.assert_allclose(traced, result, atol=1e-4)


@pytest.fixture(scope="module")
def world():
    """Each label's true probability, with some rows fuller than others, and a draw from it."""
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(np.linspace(-6, -2, 8), 4, (6000, 8)) + rng.normal(size=(6000, 1)))
    return chances, rng.random(chances.shape) < chances


@pytest.mark.parametrize(
    ("kind", "false_rate", "miss_rate"),
    [
        ("false", 0.0, 0.0),
        ("false", 0.2, 0.0),
        ("missing", 0.0, 0.4),
        ("two-sided", np.linspace(0.35, 0.05, 8), 0.2),
    ],
)
def test_anchors_recover_the_rates(world, kind, false_rate, miss_rate):
    chances, truth = world
    draws = np.random.default_rng(1).random(truth.shape)
    tags = np.where(truth, draws >= miss_rate, draws < false_rate)
    ideal = logit(false_rate + (1 - false_rate - miss_rate) * chances)
    noise = rates.from_anchors(rates.KINDS[kind], ideal, tags, None)
    np.testing.assert_allclose(noise.false_rate, false_rate, atol=0.06)
    np.testing.assert_allclose(noise.miss_rate, miss_rate, atol=0.06)


def test_anchors_allow_for_fuller_rows_having_more_false_tags(world):
    chances, truth = world
    tags = add_false_tags(truth, 1.0, np.random.default_rng(1))
    count = chances.sum(1, keepdims=True)
    ideal = logit(np.minimum(chances + (1 - chances) * count / (8 - count), 0.999))
    noise = rates.from_anchors(rates.KINDS["false"], ideal, tags, None)
    found = rates.prevalence(noise, tags.mean(0)).sum()
    assert found == pytest.approx(truth.sum(1).mean(), rel=0.35)


@given(seeds, st.sampled_from(list(rates.KINDS)), st.sampled_from([0.02, 0.5, 0.995]))
def test_rates_are_probabilities_whatever_the_tags(seed, kind, density):
    rng = np.random.default_rng(seed)
    shape = rng.integers([2, 1], [60, 6])
    tags = rng.random(shape) < density
    tags[0, 0] = True
    with np.errstate(all="raise", under="ignore"):
        noise = rates.from_anchors(rates.KINDS[kind], rng.normal(size=shape), tags, None)
    assert all(np.isfinite(part).all() for part in noise)
    assert np.all((noise.false_rate >= 0) & (noise.false_rate + noise.miss_rate < 1))


def test_calibration_undoes_a_distortion(world):
    chances, truth = world
    tags = truth | (np.random.default_rng(1).random(truth.shape) < 0.2)
    distorted = 0.6 * logit(chances) + 0.5
    calibration = rates.calibrate(Noise(0.2), tags, distorted)
    assert np.abs(expit(calibration(distorted)) - chances).mean() < 0.01


def test_the_correction_learns_noise_that_depends_on_a_feature():
    rng = np.random.default_rng(0)
    features, logits = rng.normal(size=(600, 3)), rng.normal(size=(600, 2))
    truth = rng.random((600, 2)) < expit(logits + features[:, :1] * [2, -2])
    design = verdicts.Design(logits, [], [rng.normal(size=(600, 4)), features])
    correction = verdicts.fit_correction(design, np.ones_like(truth), truth * 1.0, np.zeros(1))
    for label in range(2):
        inputs = np.column_stack([logits[:, label], features])
        wanted = LogisticRegression().fit(inputs, truth[:, label]).predict_proba(inputs)[:, 1]
        assert np.abs(expit(correction(design)[:, label]) - wanted).mean() < 0.03
    assert correction.variances[-1] > 5 * correction.variances[1]  # the idle group has shrunk


def test_suggestions_are_doubtful_unverified_and_unlike_each_other():
    features = np.repeat(np.eye(3), 4, axis=0) * 5
    design = verdicts.Design(np.zeros((12, 1)), [], [features])
    doubt, verified = np.full((12, 1), 0.25), np.zeros((12, 1), bool)
    doubt[0], verified[4] = 0, True
    order = verdicts.most_informative(design, None, doubt, verified, 12)
    assert sorted(order[:2] // 4) == [0, 2]
    assert sorted(order) == [1, 2, 3, *range(5, 12)]


def test_a_plan_updates_to_what_a_new_plan_would_be():
    rng = np.random.default_rng(0)
    inputs, doubt = rng.normal(size=(30, 4)), rng.uniform(0.05, 0.25, 30)
    asked, rows = np.ones(30, bool), np.arange(30)
    plan = verdicts._Plan(inputs, doubt, asked, rows < 2)
    plan.verify(2)
    np.testing.assert_allclose(plan.gains(), verdicts._Plan(inputs, doubt, asked, rows < 3).gains())
