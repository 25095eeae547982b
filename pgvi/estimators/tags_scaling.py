"""Bring features of any scale, dense or sparse, to the form that the predictors learn from."""

import dataclasses
import math
from typing import Any

import numpy as np
import scipy.sparse

from pgvi.pard.crossfit import spread_out

# Plain data, since it is saved: "centre", "spread" and "gain" for each column, and for rows,
# which are divided by √(row_weight · length² + row_floor).
Scaling = dict[str, Any]

_SAMPLE_VALUES = 1 << 22
_FEWEST_SAMPLE_ROWS = 256
_KNEE = 3.0  # values beyond this many typical ones are compressed
_MOST_COMPRESSED = 4.0  # some 80 typical values; a code such as -9999 counts for no more
_SPARSE_BELOW = 0.25
_WIDE = 32


def fit_scaling(features: Any, unit_rows: bool) -> Scaling:
    """Centre each column on its median, compress outliers, and give non-zeros a size near 1.

    A mostly zero column has the median 0, so it stays sparse. With `unit_rows`, rows get a length
    near 1: on average in a dense table, and each in a sparse one, where lengths vary widely.
    """
    rows, width = features.shape[0], features.shape[-1]
    stored = features.nnz if scipy.sparse.issparse(features) else features.size
    sample = features[
        spread_out(rows, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES * rows // (stored + 1)))
    ]
    if features.ndim > 2:  # one scale for all, so that an image keeps its symmetries
        spread = float(np.nanstd(sample, dtype=np.float64)) or 1.0
        return {"centre": float(np.nanmean(sample, dtype=np.float64)), "spread": spread}
    sample = scipy.sparse.csc_array(sample, dtype=np.float64)
    columns = np.repeat(np.arange(width), np.diff(sample.indptr))
    present = np.bincount(columns, ~np.isnan(sample.data), width)
    zeros = sample.shape[0] - np.diff(sample.indptr)
    centre, full = np.zeros(width), np.flatnonzero(present > zeros)
    centre[full] = np.nanmedian(sample[:, full].toarray(), axis=0)

    centred = _centred(sample.tocsr(), centre)
    counts = np.bincount(centred.indices, minlength=width)

    def column_means(values: np.ndarray) -> np.ndarray:
        means = np.bincount(centred.indices, values, width) / np.maximum(counts, 1)
        return np.where(counts, means, np.median(means[counts > 0]) if counts.any() else 1.0)

    spread = _KNEE * np.exp(column_means(np.log(np.abs(centred.data))))
    squares = _compress(centred.data / spread[centred.indices]) ** 2
    gain = column_means(squares) ** -0.5
    if sample.shape[0] == rows:
        gain[counts == 0] = 0  # nothing is learnt about a constant column
    mean_square = max(centred.nnz / sample.shape[0], 1.0)
    is_sparse = mean_square < _SPARSE_BELOW * width and width >= _WIDE
    weight, floor = (0.75, 0.15 * mean_square) if is_sparse else (0.0, mean_square)
    return {
        "centre": centre,
        "spread": spread,
        "gain": gain,
        "row_weight": weight if unit_rows else 0.0,
        "row_floor": floor if unit_rows else 1.0,
    }


def scale(features: Any, scaling: Scaling | None) -> Any:
    """Scaled float32 rows, sparse if `features` is. NaN becomes its column's centre."""
    if scaling is None:
        if scipy.sparse.issparse(features):
            return _centred(features, np.zeros(1)).astype(np.float32)
        return np.nan_to_num(features)
    if scipy.sparse.issparse(features):
        scaled = _centred(features, scaling["centre"])
        values = _compress(scaled.data / scaling["spread"][scaled.indices])
        scaled.data = (values * scaling["gain"][scaled.indices]).astype(np.float32)
        lengths = scaling["row_weight"] * scaled.power(2).sum(1) + scaling["row_floor"]
        scaled.data /= np.repeat(np.sqrt(lengths), np.diff(scaled.indptr))
        return scaled
    values = np.nan_to_num(
        (np.asarray(features) - scaling["centre"]) / scaling["spread"], copy=False
    )
    if features.ndim > 2:
        return values.astype(np.float32)
    values = (_compress(values) * scaling["gain"]).astype(np.float32)
    lengths = scaling["row_weight"] * np.square(values).sum(1, keepdims=True) + scaling["row_floor"]
    return values / np.sqrt(lengths)


@dataclasses.dataclass(frozen=True)
class ScaledRows:
    """A dense array, or a memory map, whose rows are scaled as they are read."""

    source: np.ndarray
    scaling: Scaling | None
    streamed = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def nbytes(self) -> int:
        return 4 * self.source.size

    def __getitem__(self, rows: Any) -> np.ndarray:
        chosen = self.source[rows]
        parts = np.array_split(chosen, min(len(chosen), math.ceil(chosen.size / _SAMPLE_VALUES)))
        return np.concatenate([scale(part, self.scaling) for part in parts])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:]


def _compress(values: np.ndarray) -> np.ndarray:
    return np.clip(np.arcsinh(values, out=values), -_MOST_COMPRESSED, _MOST_COMPRESSED, out=values)


def _centred(matrix: scipy.sparse.csr_array, centre: np.ndarray) -> scipy.sparse.csr_array:
    """`matrix` less `centre` in every row, with zeros for missing numbers."""
    centred = matrix.astype(np.float64)
    if centre.any():
        ones = scipy.sparse.csr_array(np.ones((matrix.shape[0], 1)))
        centred = centred - ones @ scipy.sparse.csr_array(centre[None])
    np.nan_to_num(centred.data, copy=False)
    centred.eliminate_zeros()
    return centred
