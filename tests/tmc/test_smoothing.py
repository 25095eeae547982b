import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from pgvi.errors import InputError
from pgvi.tmc.smoothing import Switches, best_path, fix_known, log_likelihood, smooth

STEPS, CLASSES = 5, 3
PATHS = np.array(list(itertools.product(range(CLASSES), repeat=STEPS)))


def random_chain(seed, form, spread=2.0, zeros=0.0):
    """A lopsided chain, and its transitions as a matrix for each pair. Class 0 stays possible."""
    rng = np.random.default_rng(seed)

    def draw(*shape):
        values = np.float32(spread * rng.normal(size=shape))
        is_zero = rng.random(shape) < zeros
        is_zero[..., 0] = False
        return np.where(is_zero, -np.inf, values)

    if form == "switches":
        keep, redraw = draw(STEPS - 1, 2).T
        transitions, keep, redraw = (
            Switches(keep, redraw),
            keep[:, None, None],
            redraw[:, None, None],
        )
        dense = np.where(np.eye(CLASSES), np.logaddexp(keep, redraw), redraw)
    else:
        transitions = draw(*[STEPS - 1] * (form == "per step"), CLASSES, CLASSES)
        dense = np.broadcast_to(transitions, (STEPS - 1, CLASSES, CLASSES))
    return (draw(CLASSES), transitions, draw(STEPS, CLASSES)), dense


def path_weights(initial, dense, evidence):
    time = np.arange(STEPS)
    moves = dense[time[:-1], PATHS[:, :-1], PATHS[:, 1:]].sum(axis=1)
    return initial[PATHS[:, 0]] + moves + evidence[time, PATHS].sum(axis=1)


@pytest.mark.parametrize(
    ("form", "parallel"),
    [("constant", False), ("per step", False), ("switches", False), ("switches", True)],
)
@given(st.integers(0, 10**6), st.sampled_from([1.0, 150.0]), st.sampled_from([0.0, 0.5]))
def test_agrees_with_enumeration(form, parallel, seed, spread, zeros):
    chain, dense = random_chain(seed, form, spread, zeros)
    weights = path_weights(*map(np.float64, (chain[0], dense, chain[2])))
    posterior = np.exp(weights - logsumexp(weights))
    smoothed = smooth(*chain, parallel=parallel)
    np.testing.assert_allclose(smoothed.log_likelihood, logsumexp(weights), atol=1e-5 * spread)
    np.testing.assert_allclose(
        np.exp(smoothed.log_probabilities),
        np.einsum("p,ptc->tc", posterior, np.eye(CLASSES)[PATHS]),
        atol=2e-6 * spread,
    )
    assert np.array_equal(best_path(*chain), PATHS[weights.argmax()])


@pytest.mark.parametrize("form", ["per step", "switches"])
def test_gradients_agree_with_enumeration_despite_hard_zeros(form):
    chain, _ = random_chain(3, form, zeros=0.3)

    def by_smoothing(chain):
        smoothed = smooth(*chain)
        return smoothed.log_likelihood + 2 * smoothed.log_probabilities[2, 0]

    def by_enumeration(chain):
        initial, dense, evidence = jax.tree.map(lambda part: jnp.maximum(part, -1e4), chain)
        if form == "switches":
            dense = jax.vmap(lambda step: step.dense(CLASSES))(dense)
        weights = path_weights(initial, dense, evidence)
        return 2 * jax.nn.logsumexp(weights[PATHS[:, 2] == 0]) - jax.nn.logsumexp(weights)

    found, expected = (jax.jit(jax.grad(f))(chain) for f in (by_smoothing, by_enumeration))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


@pytest.mark.parametrize("parallel", [False, True])
def test_a_class_that_underflows_comes_back(parallel):
    stay = np.where(np.eye(2), 0, -np.inf)
    evidence = np.array([[0.0, -200], [-400, 0]])
    smoothed = smooth(np.log([0.5, 0.5]), stay, evidence, parallel=parallel)
    assert smoothed.log_likelihood == pytest.approx(-200.693, abs=1e-3)
    np.testing.assert_allclose(smoothed.log_probabilities, [[-200, 0], [-200, 0]], atol=1e-3)
    contradiction = fix_known(evidence, np.array([0, 1]))
    assert smooth(np.zeros(2), stay, contradiction, parallel=parallel).log_likelihood == -np.inf


def test_a_million_steps_with_hard_zeros_agree_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    peer = hmm.CategoricalHMM(3, n_features=3, implementation="scaling")
    peer.startprob_ = np.array([0.7, 0.0, 0.3])
    peer.transmat_ = np.array([[0.9, 0.1, 0], [0, 0.6, 0.4], [0.15, 0.05, 0.8]])
    peer.emissionprob_ = np.array([[0.61, 0.39, 0], [0.13, 0.5, 0.37], [0.29, 0.17, 0.54]])
    symbols = rng.integers(0, 3, (1_000_003, 1))
    with np.errstate(divide="ignore"):
        chain = np.log(peer.startprob_), np.log(peer.transmat_), np.log(peer.emissionprob_.T)
    chain = (*chain[:2], chain[2][symbols[:, 0]])
    expected_likelihood, expected = peer.score_samples(symbols)
    smoothed = smooth(*chain)
    assert smoothed.log_likelihood == pytest.approx(expected_likelihood, rel=1e-6)
    assert np.abs(np.exp(smoothed.log_probabilities) - expected).max() < 1e-5
    assert np.mean(np.asarray(best_path(*chain)) == peer.predict(symbols)) > 0.999


@pytest.mark.parametrize(("steps", "parallel"), [(5003, True), (2**19 + 5, False)])
def test_blocks_remember_a_class_that_is_hopeless_for_long(steps, parallel):
    stay = np.float32(np.where(np.eye(2), 0, -np.inf))
    evidence = np.zeros((steps, 2), np.float32)
    evidence[: steps // 2, 1] = -3
    labels = np.full(steps, -1)
    labels[-1] = 1
    smoothed = smooth(np.zeros(2), stay, fix_known(evidence, labels), parallel=parallel)
    assert smoothed.log_likelihood == pytest.approx(-3 * (steps // 2), rel=1e-5)
    assert np.all(np.exp(smoothed.log_probabilities) == [0, 1])
    labels[steps // 3] = 0
    smoothed = smooth(np.zeros(2), stay, fix_known(evidence, labels), parallel=parallel)
    assert smoothed.log_likelihood == -np.inf


def test_the_parallel_form_agrees_with_the_serial_one_on_a_long_chain_with_hard_zeros():
    rng = np.random.default_rng(2)
    transitions = np.where(np.eye(3, k=1)[..., None], -np.inf, rng.normal(size=(4999, 3, 3, 2)))
    labels = np.where(rng.random((5000, 2)) < 0.05, 0, -1)
    chain = rng.normal(size=3), transitions, fix_known(3 * rng.normal(size=(5000, 3, 2)), labels)
    serial, parallel = (smooth(*chain, parallel=flag) for flag in (False, True))
    np.testing.assert_allclose(parallel.log_likelihood, serial.log_likelihood, rtol=1e-6)
    np.testing.assert_allclose(parallel.log_probabilities, serial.log_probabilities, atol=1e-4)


def test_trailing_axes_agree_with_vmap():
    rng = np.random.default_rng(1)
    labels = np.where(rng.random((300, 40)) < 0.1, rng.integers(0, 12, (300, 40)), -1)
    evidence = fix_known(rng.normal(size=(300, 12, 40)), labels)
    initial, transitions = rng.normal(size=12), rng.normal(size=(299, 12, 12, 40))
    trailing = smooth(initial, transitions, evidence)
    mapped = jax.vmap(smooth, (None, -1, -1), -1)(initial, transitions, evidence)
    np.testing.assert_allclose(mapped.log_likelihood, trailing.log_likelihood, rtol=1e-5)
    np.testing.assert_allclose(mapped.log_probabilities, trailing.log_probabilities, atol=1e-4)
    assert np.array_equal(trailing.log_probabilities.argmax(1)[labels >= 0], labels[labels >= 0])


def test_ten_million_steps_need_memory_only_for_the_two_messages():
    shapes = [jax.ShapeDtypeStruct(s, np.float32) for s in [(12,), (12, 12), (10**7, 12)]]
    compiled = jax.jit(lambda *chain: smooth(*chain).log_probabilities).lower(*shapes).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2.5 * 4 * 12 * 10**7


def test_one_step_is_a_chain():
    chain = np.log([0.2, 0.8]), np.zeros((2, 2)), np.log([[0.5, 0.1]])
    assert log_likelihood(*chain) == pytest.approx(np.log(0.18))
    assert best_path(*chain).tolist() == [0]


def test_evidence_that_is_not_a_number_is_not_hidden():
    chain, _ = random_chain(0, "constant")
    chain[2][2, 1] = np.nan
    assert np.isnan(smooth(*chain).log_probabilities).all()


@pytest.mark.parametrize(
    ("steps", "message"), [(4, "4 steps have 3 transitions, not 4"), (0, r"shape \(0, 2\)")]
)
def test_a_chain_of_a_wrong_length_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        smooth(np.zeros(2), np.zeros((4, 2, 2)), np.zeros((steps, 2)))


def test_chains_can_share_transitions_that_change_with_time():
    (initial, transitions, evidence), _ = random_chain(0, "per step")
    together = log_likelihood(initial, transitions, np.stack([evidence] * CLASSES, axis=-1))
    np.testing.assert_allclose(together, log_likelihood(initial, transitions, evidence), rtol=1e-5)
