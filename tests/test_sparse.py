import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from pgvi import kernels
from pgvi.sparse import SparseRows, dense, drop_inputs


def make(rows, width, density, seed=0):
    matrix = scipy.sparse.random_array((rows, width), density=density, random_state=seed)
    return matrix.tocsr().astype(np.float32)


def product_gradient_and_dense(matrix, weights):
    product, pull_back = jax.vjp(lambda weights: matrix @ weights, weights)
    return product, pull_back(jnp.sin(product))[0], dense(matrix)


def assert_like_dense(function, batch, reference, outputs):
    weights = np.random.default_rng(1).normal(size=(batch.shape[1], outputs)).astype(np.float32)
    product = reference @ weights
    expected = product, reference.T @ np.sin(product), reference
    for found, wanted in zip(function(batch, jnp.asarray(weights)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-4)


@pytest.fixture(params=["kernel", "chunks"])
def compiled(request, monkeypatch):
    if request.param == "chunks":
        monkeypatch.setattr(kernels, "available", lambda: False)
    jax.clear_caches()
    return jax.jit(product_gradient_and_dense)


@pytest.mark.parametrize(("rows", "outputs"), [(1, 1), (40, 5000)])
def test_products_and_gradients_equal_the_dense_ones(compiled, rows, outputs):
    matrix = make(rows, 30, 0.5)
    assert_like_dense(compiled, SparseRows.from_scipy(matrix), matrix.toarray(), outputs)


_compiled_once = jax.jit(product_gradient_and_dense)


@settings(max_examples=25)
@given(st.floats(0, 1), st.integers(0, 99), st.lists(st.integers(0, 11), min_size=7, max_size=7))
def test_any_choice_of_rows_with_repeats_and_empty_ones(density, seed, rows):
    matrix = make(12, 9, density, seed)
    batch = SparseRows.from_scipy(matrix)[np.array(rows)]
    assert_like_dense(_compiled_once, batch, matrix.toarray()[rows], 3)


def test_dropout_is_one_mask_forward_and_back(compiled):
    matrix = make(40, 30, 0.5)
    dropped = drop_inputs(jax.random.key(0), SparseRows.from_scipy(matrix), 0.25)
    kept = np.asarray(dense(dropped))
    assert np.count_nonzero(kept) / matrix.nnz == pytest.approx(0.75, abs=0.06)
    np.testing.assert_allclose(kept[kept > 0], matrix.toarray()[kept > 0] / 0.75, rtol=1e-6)
    assert_like_dense(compiled, dropped, kept, 4)


def test_dropout_masks_are_independent_between_places_and_keys():
    masks = [drop_inputs(jax.random.key(k), jnp.ones((300, 300)), 0.3) == 0 for k in (0, 1)]
    first, second = np.asarray(masks)
    assert first.mean() == pytest.approx(0.3, abs=0.005)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert (first & other).mean() == pytest.approx(0.09, abs=0.005)
