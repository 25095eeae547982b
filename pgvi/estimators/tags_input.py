"""Check what `PartialMultiLabelClassifier` is given, and bring it to one form."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import check_array

from pgvi.data import cells
from pgvi.data.labels import listed_tags
from pgvi.data.reading import MAX_SIDE, MAX_TAGS, check_size
from pgvi.errors import InputError

MAX_FEATURES = 2_000_000
MAX_STORED = 2**31 - 1
_BLOCK_VALUES = 1 << 22
_INDEX_HINT = (
    "if these are lists of label indices, turn them into a 0/1 matrix with "
    "sklearn.preprocessing.MultiLabelBinarizer"
)


def as_features(given: Any) -> Any:
    """An array with a leading axis of rows, or a CSR matrix. A memory map is not loaded."""
    shape: Any = getattr(given, "shape", ())
    if len(shape) > 1:
        check_size("X", shape[0], MAX_SIDE, "rows")
        check_size("X", int(np.prod(shape[1:], dtype=object)), MAX_FEATURES, "features")
    try:
        features = check_array(
            given, accept_sparse="csr", allow_nd=True, ensure_all_finite=False, input_name="X"
        )
    except ValueError as error:
        raise InputError(f"X: {error}") from error
    if scipy.sparse.issparse(features):
        check_size("X", features.nnz, MAX_STORED, "stored values")
        features = scipy.sparse.csr_array(features)
        if not features.has_canonical_format:
            features = features.copy()
            features.sum_duplicates()
    if features.dtype.kind == "f":
        _refuse_infinity(features)
    return features


def as_tags(given: Any, rows: int) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """A boolean CSR matrix and the labels' names, from 0/1 columns or from names of tags."""
    if given is None:
        raise InputError("fit requires y to be passed, but the target y is None: give the tags")
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1 and _holds_names(given.iloc[:, 0]):
        given = given.iloc[:, 0]
    if isinstance(given, list | tuple | pd.Series | np.ndarray) and _holds_names(given):
        column = pd.Series([sorted(x) if isinstance(x, set) else x for x in given], dtype=object)
        given, names = listed_tags([cells.as_text(column)], "candidates")
    elif isinstance(given, pd.DataFrame):
        names = given.columns.tolist()
    else:
        names = None
    matrix = _as_matrix(given, "candidates")
    if matrix.shape[0] != rows:
        raise InputError(f"X has {rows:,} rows, but candidates has {matrix.shape[0]:,}")
    check_size("candidates", matrix.shape[1], MAX_TAGS, "labels")
    classes = np.arange(matrix.shape[1]) if names is None else pd.Index(names).to_numpy()
    tags = scipy.sparse.csr_array(matrix, copy=True)
    tags.sum_duplicates()
    tags.eliminate_zeros()
    allowed = f"0 or 1; {_INDEX_HINT}" if (tags.data >= 2).any() else "0 or 1"
    _refuse_others(tags, tags.data != 1, classes, "candidates", allowed)
    if tags.nnz == 0:
        raise InputError("candidates holds no tag: there is nothing to learn from")
    return tags.astype(bool), classes


def as_known(given: Any, shape: tuple[int, int], classes: np.ndarray) -> scipy.sparse.csr_array:
    """The verdicts as 1 + y, and 0 where there is none. NaN, like -1, is no verdict."""
    if given is None:
        return scipy.sparse.csr_array(shape, dtype=np.float32)
    if isinstance(given, pd.DataFrame) and classes.dtype.kind in "OU":
        names = list(map(str, given.columns))
        given = given.iloc[:, cells.match_names(list(map(str, classes)), names, "trusted column")]
    matrix = _as_matrix(given, "trusted")
    if matrix.shape != shape:
        raise InputError(f"trusted must have the shape of candidates, {shape}, not {matrix.shape}")
    if scipy.sparse.issparse(matrix):
        if matrix.min() >= 0:
            raise InputError(
                "trusted is sparse and holds no -1, so every empty cell would count as verified "
                "false: pass a dense array with -1 where nobody verified the entry"
            )
        matrix = matrix.tocsr()
    parts = []
    for block in _row_blocks(matrix):
        values = block.toarray() if scipy.sparse.issparse(block) else block
        parts.append(scipy.sparse.csr_array(np.nan_to_num(values.astype(np.float32) + 1)))
    known = scipy.sparse.vstack(parts, format="csr")
    wrong = (known.data != 1) & (known.data != 2)
    _refuse_others(known, wrong, classes, "trusted", "1, 0, or -1 where not verified", shift=-1)
    return known


def check_row_order(**tables: Any) -> None:
    """Rows are matched by position, so refuse pandas objects indexed in different orders."""
    pandas = {name: x for name, x in tables.items() if isinstance(x, pd.DataFrame | pd.Series)}
    for (first, one), (second, other) in itertools.pairwise(pandas.items()):
        same_rows = one.index.isin(other.index).all() and other.index.isin(one.index).all()
        if same_rows and not one.index.equals(other.index):
            raise InputError(
                f"{first} and {second} have the same rows in different orders: use "
                f"{second}.loc[{first}.index], or reset both indexes if the positions are right"
            )


def _holds_names(given: Any) -> bool:
    if getattr(given, "dtype", np.dtype(object)).kind not in "OUT" or np.shape(given[:0])[1:]:
        return False
    for item in given:
        inner = item if isinstance(item, list | tuple | set | np.ndarray) else [item]
        for value in inner:
            if isinstance(value, str) or not pd.isna(value):
                return isinstance(value, str)
    return False


def _as_matrix(given: Any, name: str) -> Any:
    hint = f"; {_INDEX_HINT}" if name == "candidates" else ""
    try:
        if isinstance(given, pd.DataFrame):
            given = given.to_numpy(np.float32, na_value=np.nan)
        matrix = given if scipy.sparse.issparse(given) else np.asarray(given)
        if matrix.dtype.kind not in "biuf" or matrix.dtype == np.float16:
            matrix = matrix.astype(
                np.float32, casting="same_kind" if matrix.dtype.kind == "c" else "unsafe"
            )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a (rows, labels) matrix of numbers{hint}") from error
    if matrix.ndim != 2:
        raise InputError(
            f"{name} must be a (rows, labels) matrix, not of shape {matrix.shape}{hint}"
        )
    return matrix


def _refuse_others(
    matrix: Any, wrong: np.ndarray, classes: np.ndarray, name: str, allowed: str, shift: int = 0
) -> None:
    if wrong.any():
        at = int(wrong.argmax())
        label = classes.tolist()[matrix.indices[at]]
        raise InputError(
            f"{name}, row {_row_of(matrix, at)}, label {label!r}: found "
            f"{matrix.data[at] + shift:g} where an entry must be {allowed}"
        )


def _refuse_infinity(features: Any) -> None:
    first = 0
    for block in _row_blocks(features):
        is_sparse = scipy.sparse.issparse(block)
        values = block.data if is_sparse else block.reshape(len(block), -1)
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            at = int(huge.argmax())
            place = (
                (_row_of(block, at), block.indices[at]) if is_sparse else divmod(at, huge.shape[1])
            )
            raise InputError(
                f"X, row {first + place[0]}, feature {place[1]}: {values.flat[at]} is not a finite "
                "number in float32; use NaN for a missing value"
            )
        first += block.shape[0]


def _row_blocks(matrix: Any) -> Any:
    step = max(1, _BLOCK_VALUES * matrix.shape[0] // max(matrix.size, 1))
    return (matrix[first : first + step] for first in range(0, matrix.shape[0], step))


def _row_of(matrix: Any, stored: int) -> int:
    return int(np.searchsorted(matrix.indptr, stored, side="right")) - 1
