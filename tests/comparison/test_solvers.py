"""FPML, PML-NI and PARVLS, each against its objective or a second implementation."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import LinearSVC

from experiments.baselines import credible, fpml, parvls, pml_ni, proximal
from experiments.baselines.design import Design
from experiments.baselines.selection import with_ones

ROWS, FEATURES, LABELS = 70, 24, 4


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    features = (rng.random((ROWS, FEATURES)) * (rng.random((ROWS, FEATURES)) < 0.7)).astype("f4")
    scores = (features - features.mean(axis=0)) @ rng.normal(size=(FEATURES, LABELS))
    candidates = (scores == scores.max(axis=1, keepdims=True)) | (rng.random(scores.shape) < 0.2)
    return features, candidates


def shrunk(matrix, amount):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left * np.maximum(values - amount, 0)) @ right


def test_sparse_design_equals_dense(data):
    features = data[0] * (np.arange(ROWS) % 9 > 0)[:, None]  # with empty rows
    design = Design.of(sparse.csr_array(features))
    other = np.random.default_rng(1).normal(size=(FEATURES, 3)).astype("f4")
    product = design.rows @ jnp.asarray(other)
    np.testing.assert_allclose(product, features @ other, atol=1e-5)
    np.testing.assert_allclose(design.columns @ product, features.T @ product, atol=1e-4)


def test_shrinking_singular_values_agrees_with_the_svd():
    matrix = np.random.default_rng(0).normal(size=(9, 4)).astype("f4") * [3, 1, 0.1, 0]
    found = proximal.shrink_singular_values(jnp.asarray(matrix), 1.0)
    np.testing.assert_allclose(found, shrunk(matrix, 1.0), atol=1e-4)


@pytest.mark.parametrize("penalty, shift", [("l1", 0.0), ("trace", 0.3)])
def test_fpml_lowers_the_objective_that_it_states(data, penalty, shift):
    features, candidates = 3 * (data[0] - shift), data[1]
    factors, objective = fpml.solve(Design.of(features), candidates, 0, penalty)
    rows, labels, loadings, weights = map(np.asarray, factors)
    norm = np.abs(weights).sum() if penalty == "l1" else np.linalg.norm(weights, "nuc")
    stated = (
        np.sum((candidates - rows @ labels.T) ** 2)
        + 0.1 * np.sum((features - rows @ loadings.T) ** 2)
        + np.sum((rows @ labels.T - features @ weights) ** 2)
        + 10 * norm
    )
    assert objective[-1] + 0.1 * np.sum(features**2) == pytest.approx(stated, rel=1e-3)
    assert np.all(np.diff(objective) < 1e-3)
    assert objective[-1] < objective[0] - 10
    assert norm > 0
    assert min(rows.min(), labels.min(), loadings.min()) >= 0


def admm(features, tags, ridge, trace_weight, noise_weight):
    """The authors' algorithm, in double precision and at a fixed penalty."""
    predictor = noise = multiplier = np.zeros((features.shape[1], tags.shape[1]))
    mu = 5.0
    inverse = np.linalg.inv(features.T @ features + (ridge + mu) * np.eye(features.shape[1]))
    for _ in range(2000):
        total = inverse @ (features.T @ tags + mu * (predictor + noise) + multiplier)
        predictor = shrunk(total - noise - multiplier / mu, trace_weight / mu)
        rest = total - predictor - multiplier / mu
        noise = np.sign(rest) * np.maximum(np.abs(rest) - noise_weight / mu, 0)
        multiplier = multiplier + mu * (predictor + noise - total)
    return predictor, noise


@pytest.mark.parametrize("trace_weight, noise_weight", [(0.5, 0.5), (2.0, 0.5)])
def test_pml_ni_reaches_the_minimum_of_the_authors_admm(data, trace_weight, noise_weight):
    features, tags = with_ones(data[0]), data[1]
    start = np.zeros((2, FEATURES + 1, LABELS), "f4")
    weights = 10.0, trace_weight, noise_weight
    found = pml_ni.solve(Design.of(features), tags, start, *weights, 5000, 1e-6)
    expected = admm(features.astype(float), tags.astype(float), *weights)
    np.testing.assert_allclose(found, expected, atol=3e-3)
    assert np.any(np.abs(expected[1]) > 1e-3) == (noise_weight < trace_weight)


def test_best_cuts_make_the_fewest_errors():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(50, 5)), rng.random((50, 5)) < 0.4
    errors = np.sum((scores >= pml_ni.best_cuts(scores, labels)[:, None]) != labels, axis=1)
    every = [np.sum((scores >= cut[:, None]) != labels, 1) for cut in [*scores.T, np.full(50, 9)]]
    np.testing.assert_array_equal(errors, np.min(every, axis=0))


def test_neighbours_and_their_weights_agree_with_scikit_learn_and_scipy(data):
    features = data[0]
    nearest, distances, weights = map(np.asarray, credible.neighbourhoods(jnp.asarray(features)))
    expected_distances, expected = NearestNeighbors(n_neighbors=10).fit(features).kneighbors()
    np.testing.assert_array_equal(nearest, expected)
    np.testing.assert_allclose(distances, expected_distances, atol=1e-4)
    for row, around, found in zip(features, nearest, weights, strict=True):
        mixture, _ = optimize.nnls(features[around].T, row)
        np.testing.assert_allclose(found, mixture / mixture.sum(), atol=0.02)


def test_propagation_finds_the_label_that_a_cluster_shares():
    rng = np.random.default_rng(0)
    truth = np.arange(ROWS) % LABELS
    features = (5 * np.eye(FEATURES)[truth] + rng.random((ROWS, FEATURES))).astype("f4")
    false = (truth + rng.integers(1, LABELS, ROWS)) % LABELS
    candidates = np.eye(LABELS, dtype=bool)[truth] | np.eye(LABELS, dtype=bool)[false]
    candidates[0], truth[0] = False, -1
    np.testing.assert_array_equal(credible.credible_labels(features, candidates), truth)


def liblinear(features, signs):
    svm = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-6, max_iter=100_000, random_state=0)
    return svm.fit(features, signs).coef_[0]


def assert_as_good(weights, features, signs):
    def cost(weights):
        return weights @ weights / 2 + np.maximum(1 - signs * (features @ weights), 0).sum()

    assert cost(weights) < 1.05 * cost(liblinear(features, signs))


@pytest.mark.parametrize("form", [parvls.PairFeatures, parvls.PairKernel])
def test_the_pairwise_svms_agree_with_liblinear(data, form):
    features, candidates = with_ones(data[0]), data[1]
    chosen = candidates.argmax(axis=1)
    duals, accuracy = parvls.train_pairs(form.of(features, chosen, LABELS), chosen, ~candidates)
    duals = np.asarray(duals)
    for first, second in itertools.combinations(range(LABELS), 2):
        positive = (chosen == first) & ~candidates[:, second]
        negative = (chosen == second) & ~candidates[:, first]
        weights = features.T @ (positive * duals[:, second] - negative * duals[:, first])
        rows, signs = positive | negative, np.where(positive, 1, -1)
        assert_as_good(weights, features[rows], signs[rows])
        right = np.mean(signs[rows] * (features[rows] @ weights) > 0)
        assert accuracy[first, second] == accuracy[second, first] == pytest.approx(right)


def test_the_virtual_label_svms_agree_with_liblinear(data):
    features, candidates = with_ones(data[0]), data[1]
    signs = np.eye(LABELS, dtype="f4")[candidates.argmax(axis=1)] - ~candidates
    weights, _ = parvls.train_virtual(Design.of(features), signs)
    for found, column in zip(np.asarray(weights).T, signs.T, strict=True):
        assert_as_good(found, features[column != 0], column[column != 0])
