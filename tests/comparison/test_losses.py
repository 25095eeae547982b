"""The baselines' losses, against enumeration and against their definitions written plainly."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from experiments.baselines import pml_md, positives, rates, unbiased

FALSE_RATE, MISS_RATE = np.array([0.1, 0.45, 0.25]), np.array([0.3, 0.05, 0.2])
TAG_SETS = np.array(list(itertools.product([False, True], repeat=3)))
RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(6, 4)).astype("f4") * 1.5
TAGS = np.eye(4, dtype=bool)[[0, 1, 2, 3, 0, 2]]


def chances_of_tag_sets(truth):
    tagged = np.where(truth, 1 - MISS_RATE, FALSE_RATE)
    return np.where(TAG_SETS, tagged, 1 - tagged).prod(axis=1)


def hamming_hinge(scores, truth):
    return np.maximum(1 - np.where(truth, scores, -scores), 0).sum()


def ranking_sigmoid(outputs, truth):
    scores, margins = outputs[:-1], outputs[:-1] - outputs[-1]
    pairs = sum(expit(low - high) for high in scores[truth] for low in scores[~truth])
    return pairs + expit(np.where(truth, -margins, margins)).sum()


@pytest.mark.parametrize(
    "risk, clean_loss, outputs",
    [
        (unbiased.hamming_risk, hamming_hinge, SCORES[0, :3]),
        (unbiased.ranking_risk, ranking_sigmoid, SCORES[1]),
    ],
)
def test_an_unbiased_loss_has_the_clean_loss_as_its_expectation(risk, clean_loss, outputs):
    targets = unbiased.unbiased_targets(TAG_SETS, FALSE_RATE, MISS_RATE)
    losses = jax.jit(jax.vmap(lambda row: risk(jnp.asarray(outputs[None]), row[None])))(targets)
    for truth in TAG_SETS:
        expectation = chances_of_tag_sets(truth) @ np.asarray(losses)
        assert expectation == pytest.approx(clean_loss(outputs, truth), abs=1e-4)


def test_the_noisy_likelihood_sums_over_the_true_labels():
    scores, tags = SCORES[:1, :3], TAG_SETS[5:6]
    priors = np.where(TAG_SETS, expit(scores), expit(-scores)).prod(axis=1)
    chance = priors @ [chances_of_tag_sets(truth)[5] for truth in TAG_SETS]
    loss = jax.jit(unbiased.noisy_likelihood_loss)(scores, (tags, (FALSE_RATE, MISS_RATE)))
    assert loss == pytest.approx(-np.log(chance), rel=1e-4)


@pytest.mark.parametrize("prior, goes_negative", [(0.48, False), (0.05, True)])
def test_comes_is_the_negative_unlabelled_risk(prior, goes_negative):
    tags = np.array([True, True, True, False, False, False])
    scores = np.array([2.0, 1.0, 3.0, -2.0, -1.0, 0.5], "f4")
    if_true, if_false = np.logaddexp(0, -scores), np.logaddexp(0, scores)
    positive = if_true.mean() - (1 - prior) * if_true[~tags].mean()
    targets = unbiased.prior_targets(tags[:, None], np.array([prior]))
    expected = abs(positive) + (1 - prior) * if_false[~tags].mean()
    assert jax.jit(unbiased.corrected_risk)(scores[:, None], targets) == pytest.approx(
        expected, 1e-4
    )
    assert (positive < 0) == goes_negative


def test_counted_rates_recover_the_noise():
    rng = np.random.default_rng(0)
    truth = rng.random((20_000, 3)) < 0.3
    tags = rng.random(truth.shape) < np.where(truth, 1 - MISS_RATE, FALSE_RATE)
    np.testing.assert_allclose(rates.counted_rate(tags, ~truth), FALSE_RATE, atol=0.02)
    np.testing.assert_allclose(rates.counted_rate(~tags, truth), MISS_RATE, atol=0.02)


def plain_ranking_loss(scores, confidences):
    """With `maximum`, whose slope at zero is one half: a ReLU's zero there would learn nothing."""
    weights = jnp.maximum(confidences[:, :, None] - confidences[:, None, :], 0)
    hinges = jnp.maximum(1 - scores[:, :, None] + scores[:, None, :], 0)
    return jnp.mean(jnp.sum(weights * hinges, axis=(1, 2))) / (scores.shape[1] - 1)


def test_the_looped_ranking_loss_has_the_plain_value_and_gradient():
    confidences = np.random.default_rng(1).random(SCORES.shape).astype("f4")
    expected, gradient = jax.jit(jax.value_and_grad(plain_ranking_loss))(SCORES, confidences)
    found = jax.jit(jax.value_and_grad(pml_md.weighted_ranking_loss))(SCORES, confidences)
    assert found[0] == pytest.approx(float(expected), rel=1e-5)
    assert pml_md.weighted_ranking_loss(SCORES, confidences) == pytest.approx(
        float(expected), rel=1e-5
    )
    np.testing.assert_allclose(found[1], gradient, atol=1e-6)


def test_pml_md_closed_form_agrees_with_differentiating_through_the_virtual_step():
    rng = np.random.default_rng(2)
    features, clean_features, weights = (
        rng.normal(size=shape).astype("f4") for shape in [(6, 5), (8, 5), (5, 4)]
    )
    clean_labels = (rng.random((8, 4)) < 0.4).astype("f4")

    def clean_loss(weights):
        return plain_ranking_loss(clean_features @ weights, clean_labels)

    def after_virtual_step(confidences):
        slope = jax.grad(lambda weights: plain_ranking_loss(features @ weights, confidences))
        return clean_loss(weights - 0.1 * slope(weights))

    expected = -np.asarray(jax.jit(jax.grad(after_virtual_step))(np.zeros((6, 4), "f4")))
    drift = features @ np.asarray(jax.jit(jax.grad(clean_loss))(weights))
    found = np.asarray(jax.jit(pml_md.usefulness)(features @ weights, drift))
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-4)


def test_the_single_positive_losses_follow_their_definitions():
    """The papers average over the four labels where we sum."""
    estimates = SCORES[::-1].copy()
    p, table = expit(SCORES), expit(estimates)

    def cross_entropy(target, p):
        return -(target * np.log(p) + (1 - target) * np.log(1 - p))

    def expected_positive(p):
        return np.mean(-np.log(p) * TAGS) + (p.sum(axis=1).mean() - 1.5) ** 2 / 16

    agreement = np.mean(cross_entropy(table, p) + cross_entropy(p, table))
    expected = [
        np.mean(np.where(TAGS, -np.log(p), -np.log(1 - p) / 3)),
        np.mean(np.where(TAGS, -np.log(p), -0.2 * cross_entropy(p, p))),
        expected_positive(p),
        (expected_positive(p) + expected_positive(table) + agreement) / 2,
    ]

    @jax.jit
    def losses(scores, estimates, tags):
        return [
            positives.weak_negative_loss(scores, tags),
            positives.entropy_loss(scores, tags, {"entropy_weight": 0.2}),
            positives.expected_positive_loss(scores, (tags, 1.5)),
            positives.role_loss(scores, estimates, (tags, 1.5)),
        ]

    np.testing.assert_allclose(losses(SCORES, estimates, TAGS), 4 * np.array(expected), rtol=1e-4)
