"""Multi-label data from MATLAB's .mat files (v7.3 too) and NumPy's .npz."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.io
import scipy.sparse

from pgvi.data.reading import MAX_CELLS, MAX_SIDE, MAX_TAGS, check_size, decoding
from pgvi.errors import InputError

FEATURE_NAMES = ("data", "features", "x", "x_all")
CANDIDATE_NAMES = ("partial_labels", "candidate_labels", "candidates")
TARGET_NAMES = ("target", "labels", "y", "y_all")
SPARSE_BELOW = 0.1  # share of non-zero features under which sparse products are the faster

Features: TypeAlias = np.ndarray | scipy.sparse.csr_array


class Matrices(NamedTuple):
    """What a file holds. Label matrices are (rows, labels) of 0/1, and None where absent."""

    features: Features
    target: scipy.sparse.csr_array | None
    candidates: scipy.sparse.csr_array | None


def read_variables(path: Path) -> dict[str, Any]:
    """The variables of a .mat or .npz file, by name."""
    if path.suffix.lower() == ".npz":
        with decoding(path, "NumPy's .npz"):
            return _read_npz(path)
    from pymatreader import read_mat

    with decoding(path, "MATLAB's .mat"):
        for name, shape, sparse in _mat_shapes(path):
            _check_shape(f"{path}, variable {name!r}", shape, sparse)
        variables = read_mat(path)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _read_npz(path: Path) -> dict[str, Any]:
    variables = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            name = entry.removesuffix(".npy")
            with archive.open(entry) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read_header = getattr(np.lib.format, f"read_array_header_{1 if old else 2}_0")
                shape, _, dtype = read_header(file)
                _check_shape(f"{path}, variable {name!r}", shape, sparse=False)
                file.seek(0)
                # Objects are pickled, and unpickling runs code.
                variables[name] = np.empty(0) if dtype.hasobject else np.lib.format.read_array(file)
    if {"format", "shape", "data"} <= variables.keys():  # one matrix, from scipy.sparse.save_npz
        _check_shape(str(path), tuple(map(int, variables["shape"])), sparse=True)
        matrix = scipy.sparse.load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()  # SciPy's routines trust the indices
        return {"data": matrix}
    return variables


def _mat_shapes(path: Path) -> list[tuple[str, tuple[int, ...], bool]]:
    import h5py

    if not h5py.is_hdf5(path):
        return [(name, shape, kind == "sparse") for name, shape, kind in scipy.io.whosmat(path)]
    with h5py.File(path) as file:
        return [
            (name, value.shape, False)
            if isinstance(value, h5py.Dataset)
            else (name, (int(value.attrs.get("MATLAB_sparse", 0)),), True)
            for name, value in file.items()
        ]


def _check_shape(place: str, shape: tuple[int, ...], sparse: bool) -> None:
    if sparse:
        check_size(place, max(shape), MAX_SIDE, "rows or columns")
    else:
        check_size(place, math.prod(shape), MAX_CELLS, "cells")


def as_matrices(variables: Mapping[str, Any], source: str, tags: str | None = None) -> Matrices:
    """Pick the features and labels out of `variables`; `source` names the file in messages.

    `tags` names the variable with the candidates, where it has none of the usual names.
    """
    spelling = {name.lower(): name for name in variables}

    def find(names: tuple[str, ...]) -> str | None:
        return next((spelling[name] for name in names if name in spelling), None)

    feature_name = find(FEATURE_NAMES)
    if feature_name is None:
        raise InputError(
            f"{source}: no variable holds the features: name it 'data' or 'X' "
            f"(the file has {', '.join(variables) or 'none'})"
        )
    features = compact(_matrix(variables[feature_name], f"{source}, variable {feature_name!r}"))
    target, candidates = (
        _labels(variables[name], features.shape[0], f"{source}, variable {name!r}")
        if name
        else None
        for name in (find(TARGET_NAMES), tags or find(CANDIDATE_NAMES))
    )
    return Matrices(features, target, candidates)


def compact(features: Any) -> Features:
    """`features` as float32: in CSR form where they came sparse or are mostly zero."""
    if scipy.sparse.issparse(features):
        return scipy.sparse.csr_array(features, dtype=np.float32)
    if np.count_nonzero(features) < SPARSE_BELOW * features.size and not np.isnan(features).any():
        return scipy.sparse.csr_array(features, dtype=np.float32)
    return np.ascontiguousarray(features, dtype=np.float32)


def _matrix(value: Any, place: str) -> Any:
    matrix = value if scipy.sparse.issparse(value) else np.asarray(value)
    if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2) or 0 in matrix.shape:
        raise InputError(f"{place}: expected a matrix of numbers")
    return matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix


def _labels(value: Any, rows: int, place: str) -> scipy.sparse.csr_array:
    matrix = _matrix(value, place)
    if matrix.shape == (rows, rows):
        raise InputError(
            f"{place}: it is {rows}×{rows}, so its rows cannot be told from its labels; "
            "save the data as a table or as ARFF"
        )
    if rows not in matrix.shape:
        raise InputError(
            f"{place}: it is {matrix.shape[0]}×{matrix.shape[1]}, but the features have {rows} rows"
        )
    matrix = matrix if matrix.shape[0] == rows else matrix.T
    check_size(place, matrix.shape[1], MAX_TAGS, "labels")
    values = set(np.unique(matrix.data if scipy.sparse.issparse(matrix) else matrix).tolist())
    if not (values <= {0, 1} or values <= {-1, 1}):
        shown = ", ".join(f"{value:g}" for value in sorted(values)[:6])
        raise InputError(
            f"{place}: labels must be 0/1 or -1/1, one column for each label, "
            f"not label indices or scores (found {shown})"
        )
    return scipy.sparse.csr_array(matrix > 0, dtype=np.int8)
