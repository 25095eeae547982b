"""The framework's maths, on models that are tiny and lopsided."""

import dataclasses
import itertools
from functools import partial

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm

from pgvi import tmc
from pgvi.errors import InputError
from pgvi.tmc import Factor, Memory
from pgvi.tmc.factors import _product

CLASSES, CHANNELS, STEPS = 3, 2, 4
SIGNAL = np.float32([[0.3, 9], [1.2, np.nan], [-0.7, 14], [0.1, 7]])
LABELS = np.array([-1, 2, -1, -1])
MEAN, SCALE = np.float32([0.2, 10]), np.float32([0.8, 3])
KEYS = jax.random.split(jax.random.key(1), 20_000)
PATHS = np.array(list(itertools.product(range(CLASSES), [2], range(CLASSES), range(CLASSES))))

# p draws in the order opposite to q's, so one of the KLs has no closed form.
CROSSED = {
    "Eq. 5": {"p_y": "last_y", "p_z": "y last_z", "q_y": "x z", "q_z": "x future"},
    "Eq. 6": {"p_y": "z last_y", "p_z": "last_z", "q_y": "x future", "q_z": "x y"},
}


def crossed(order):
    factors = {part: Factor(reads, ()) for part, reads in CROSSED[order].items()}
    return tmc.Model(
        classes=CLASSES,
        channels=CHANNELS,
        p_x=Factor("y z", ()),
        future=Memory("x known", 3),
        **factors,
    )


def lopsided(model):
    """Parameters with biases too, drawn without compiling anything."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(partial(tmc.init, model), jax.random.key(0))
    params = jax.tree.map(
        lambda leaf: np.float32(rng.normal(size=leaf.shape) / np.sqrt(1 + leaf.shape[-1])), shapes
    )
    return params | {"units": {"mean": MEAN, "scale": SCALE}}


def network(model, params, part, values):
    """A second implementation of the networks, in NumPy."""
    names = model.reads(part) + [part] * (part in ("past", "future"))
    shape = np.broadcast_shapes(*(values[name].shape[:-1] for name in names))
    hidden = np.concatenate([values[name] + np.zeros((*shape, 1)) for name in names], axis=-1)
    for layer in params[part].values():
        outputs = hidden @ layer[:, :-1].T + layer[:, -1]
        hidden = np.maximum(outputs, 0)
    return outputs


def gaussian(outputs):
    mean, spread = np.split(outputs, 2, axis=-1)
    return mean, np.logaddexp(0, spread) + 0.01


def log_normal(outputs, value):
    return norm.logpdf(value, *gaussian(outputs))


def log_weights(model, params, latents=None):
    """log p(x, y, z) and log q(y, z) of every path that keeps the known label."""
    x, y = np.nan_to_num((SIGNAL - MEAN) / SCALE), np.eye(CLASSES)[PATHS]
    known = np.eye(CLASSES + 1, CLASSES)[LABELS]
    values = {name: np.zeros(width) for name, width in model.widths.items()}
    futures = [values.get("future")] * STEPS
    for t in range(STEPS - 1, 0, -1) if model.future else ():
        read = {"x": x[t], "known": known[t], "future": futures[t]}
        futures[t - 1] = np.tanh(network(model, params, "future", read))
    log_p = log_q = 0
    for t in range(STEPS):
        values |= {"x": x[t], "y": y[:, t], "future": futures[t]}
        values |= {} if latents is None else {"z": latents[..., t, :]}
        run = partial(network, model, params, values=values)
        log_x = log_normal(run("p_x"), x[t]) - np.log(SCALE)
        log_p += np.sum(log_x * ~np.isnan(SIGNAL[t]) + np.zeros((len(PATHS), 1)), axis=-1)
        log_p += np.sum(log_softmax(run("p_y"), -1) * y[:, t], axis=-1)
        log_q += np.sum(log_softmax(run(model.variational["y"]), -1) * y[:, t], -1) * (
            LABELS[t] < 0
        )
        if latents is not None:
            log_p += log_normal(run("p_z"), values["z"]).sum(-1)
            log_q = log_q + log_normal(run("q_z"), values["z"]).sum(-1)
        values |= {"past": np.tanh(run("past"))} if model.past else {}
        values |= {f"last_{name}": values[name] for name in "xyz" if name in values}
    return log_p, log_q


def mean_elbo(model, params):
    values = jax.jit(jax.vmap(lambda key: tmc.elbo(model, params, key, SIGNAL, LABELS).value))(KEYS)
    return np.mean(np.asarray(values)), np.std(np.asarray(values)) / np.sqrt(len(KEYS))


@pytest.mark.parametrize("preset", [tmc.hmc, tmc.pmc, tmc.dmtmc])
def test_exact_inference_agrees_with_enumeration_and_ignores_padding(preset):
    model = preset(CLASSES, CHANNELS)
    params = lopsided(model)
    latents = np.float32([[0.5], [-1], [0.2], [2], [7], [7]]) if model.p_z else None
    weights, _ = log_weights(model, params, latents)
    signal, labels = np.vstack([SIGNAL, SIGNAL[:2]]), np.append(LABELS, [0, 1])
    chain = tmc.label_chain(model, params, signal, labels, STEPS, latents)
    smoothed = tmc.smooth(*chain)
    assert smoothed.log_likelihood == pytest.approx(logsumexp(weights), abs=1e-4)
    posterior = np.exp(weights - logsumexp(weights))
    expected = np.einsum("p,ptc->tc", posterior, np.eye(CLASSES)[PATHS])
    np.testing.assert_allclose(np.exp(smoothed.log_probabilities)[:STEPS], expected, atol=1e-5)


@pytest.mark.parametrize("preset", [tmc.hmc, tmc.pmc])
def test_the_elbo_is_eq_4_and_below_the_likelihood(preset):
    model = preset(CLASSES, CHANNELS)
    params = lopsided(model)
    log_p, log_q = log_weights(model, params)
    found, error = mean_elbo(model, params)
    assert found == pytest.approx(np.exp(log_q) @ (log_p - log_q), abs=4 * error)
    assert found + 4 * error < logsumexp(log_p)


@pytest.mark.parametrize(
    "model",
    [*map(crossed, CROSSED), tmc.svrnn(CLASSES, CHANNELS), tmc.vsl(CLASSES, CHANNELS)],
    ids=[*CROSSED, "svrnn", "vsl"],
)
def test_the_elbo_is_eq_4_with_z_in_either_order(model):
    params = lopsided(model)
    # z is integrated by importance sampling from a wide Gaussian, and y by enumeration.
    latents = 1.3 * np.random.default_rng(0).normal(size=(4000, 1, STEPS, 1))
    log_p, log_q = log_weights(model, params, latents)
    weights = np.exp(log_q - norm.logpdf(latents, 0, 1.3).sum(axis=(2, 3)))
    expected = np.sum(weights * (log_p - log_q)) / weights.sum()
    spread = np.linalg.norm(np.sum(weights * (log_p - log_q - expected), axis=1)) / weights.sum()
    found, error = mean_elbo(model, params)
    assert found == pytest.approx(expected, abs=3 * np.hypot(spread, error))


def test_padding_changes_neither_the_elbo_nor_its_gradient():
    model = crossed("Eq. 5")

    @jax.jit
    @jax.value_and_grad
    def objective(params, *sequence):
        return tmc.elbo(model, params, KEYS[0], *sequence).weighted(tmc.Weights(0.5, 1.0, 2.0))

    plain = objective(lopsided(model), SIGNAL, LABELS)
    padded = objective(lopsided(model), np.vstack([SIGNAL, SIGNAL]), np.tile(LABELS, 2), STEPS)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(plain))
    assert np.abs(plain[1]["q_y"]["layer_0"][:, -1]).min() > 0
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-4, rtol=1e-4), plain, padded)


@pytest.mark.parametrize("rows", [2, 5])
def test_a_layers_own_gradient_is_that_of_a_product(rows):
    rng = np.random.default_rng(0)
    matrix, columns, outer = (
        np.float32(rng.normal(size=s)) for s in [(rows, 3), (3, 7), (rows, 7)]
    )
    found = jax.jit(jax.grad(lambda pair: (_product(*pair) * outer).sum()))((matrix, columns))
    np.testing.assert_allclose(found[0], outer @ columns.T, atol=1e-5)
    np.testing.assert_allclose(found[1], matrix.T @ outer, atol=1e-5)


def test_hmc_agrees_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    model = tmc.hmc(CLASSES, CHANNELS)
    params = lopsided(model)
    signal = np.asarray(tmc.sample(model, params, KEYS[0], 500).signal)
    one_hot = np.eye(CLASSES + 1, CLASSES)
    rows = np.exp(log_softmax(network(model, params, "p_y", {"last_y": one_hot}), -1))
    mean, scale = gaussian(network(model, params, "p_x", {"y": one_hot[:-1]}))
    peer = hmm.GaussianHMM(CLASSES)
    peer.startprob_, peer.transmat_ = rows[-1], rows[:-1]
    peer.means_, peer.covars_ = mean * SCALE + MEAN, (scale * SCALE) ** 2
    chain = tmc.label_chain(model, params, signal, np.full(500, -1))
    assert tmc.log_likelihood(*chain) == pytest.approx(peer.score(signal), rel=1e-5)
    assert np.array_equal(tmc.best_path(*chain), peer.predict(signal))
    found = tmc.label_probabilities(model, params, signal)
    np.testing.assert_allclose(found, peer.predict_proba(signal), atol=1e-4)


@pytest.mark.parametrize("name", tmc.PRESETS)
def test_each_preset_samples_sequences(name):
    model = tmc.PRESETS[name](CLASSES, CHANNELS)
    signal, labels, latents = tmc.sample(model, lopsided(model), KEYS[0], 300)
    assert set(labels.tolist()) == set(range(CLASSES))
    assert np.all(np.abs(np.mean(np.asarray(signal), axis=0) - MEAN) < 2 * SCALE)
    assert (latents is None) == (name in ("hmc", "pmc"))


def test_the_deep_presets_have_matched_sizes():
    for preset in (tmc.vsl, tmc.svrnn, tmc.dmtmc):
        assert 4800 < sum(leaf.size for leaf in jax.tree.leaves(lopsided(preset(2)))) < 5000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p_x": Factor("y future")}, "p_x cannot read future"),
        ({"q_y": Factor("x lasty")}, "q_y cannot read lasty: in this model it can read last_x"),
        ({"q_y": Factor("z")}, "q_y and q_z read each other"),
        ({"past": None}, "q_y cannot read past"),
        ({"q_z": None}, "needs both p_z and q_z"),
        ({"classes": 0}, "at least 1"),
    ],
)
def test_an_impossible_model_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        dataclasses.replace(tmc.dmtmc(2), **change)


def test_svrnn_has_no_exact_chain():
    model = tmc.svrnn(CLASSES, CHANNELS)
    with pytest.raises(InputError, match="form no chain"):
        tmc.label_chain(model, lopsided(model), SIGNAL, LABELS, latents=SIGNAL[:, :1])
