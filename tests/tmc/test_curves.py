import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgvi.errors import InputError
from pgvi.tmc.curves import hilbert_order, raster_order, to_image


@settings(max_examples=300)
@given(st.integers(1, 90), st.integers(1, 90))
def test_hilbert_visits_each_pixel_once_by_steps_to_a_neighbour(height, width):
    order = hilbert_order(height, width)
    assert np.array_equal(np.sort(order), np.arange(height * width))
    moves = np.abs(np.diff(np.divmod(order, width), axis=1))
    assert moves.max(initial=0) <= 1
    needs_diagonal = max(height, width) % 2 == 1 and min(height, width) % 2 == 0
    assert np.sum(moves.sum(axis=0) == 2) <= needs_diagonal


def test_hilbert_fills_each_aligned_square_before_it_leaves():
    rows, columns = np.divmod(hilbert_order(32, 32), 32)
    for side in (2, 4, 8, 16):
        squares = (rows // side * 32 + columns // side).reshape(-1, side * side)
        assert (squares == squares[:, :1]).all()


@pytest.mark.parametrize("curve", [hilbert_order, raster_order])
def test_a_sequence_goes_back_to_its_image(curve):
    image = np.random.default_rng(0).random((5, 9, 3))
    order = curve(5, 9)
    assert np.array_equal(to_image(image.reshape(45, 3)[order], order, 5, 9), image)


@pytest.mark.parametrize("shape", [(0, 4), (10**6, 10**6)])
def test_empty_and_absurd_sizes_are_refused(shape):
    with pytest.raises(InputError, match="cannot order"):
        hilbert_order(*shape)
