"""The user's names for classes, and the numbers that the models use for them."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pgvi.data.reading import check_size
from pgvi.errors import InputError

MAX_CLASSES = 100
_UNKNOWN_TEXT = ("", "-1", "-1.0", "nan")  # NumPy spells -1 and NaN so in an array of strings


def as_label_array(labels: Any) -> np.ndarray:
    """The labels in an array that keeps numbers, strings and None apart."""
    if np.ma.isMaskedArray(labels):
        return np.where(np.ma.getmaskarray(labels), np.array(None), labels.data)
    return np.asarray(labels, object if isinstance(labels, list | tuple) else None)


def number_classes(grids: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted classes, and for each array its indices into them, with -1 where unknown."""
    try:
        factorised = [pd.factorize(grid.ravel()) for grid in grids]
    except TypeError as error:
        raise InputError("each label must be one number or string, not a list") from error
    if (most := max(len(distinct) for _, distinct in factorised)) > 2 * MAX_CLASSES:
        check_size("labels", most, MAX_CLASSES, "distinct values")  # before each is looked at
    if any(-1 in distinct.tolist() and codes.min() < 0 for codes, distinct in factorised):
        warnings.warn(
            "the labels hold both -1 and blanks, and both mean unknown: rename -1 if it is a class",
            stacklevel=3,
        )
    names = [[_name(value) for value in distinct] for _, distinct in factorised]
    classes = sorted(set().union(*names) - {None}, key=lambda name: (isinstance(name, str), name))
    check_size("labels", len(classes), MAX_CLASSES, "classes")
    numbers = {name: number for number, name in enumerate(classes)}
    indices = [
        np.array([numbers.get(name, -1) for name in (*own, None)], np.int8)[codes].reshape(
            grid.shape
        )
        for grid, (codes, _), own in zip(grids, factorised, names, strict=True)
    ]
    has_text = any(isinstance(name, str) for name in classes)
    return np.array(classes, object if has_text else None), indices


def _name(value: Any) -> Any:
    """A class as plain Python, or None where the value stands for unknown."""
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, bytes):
        plain = plain.decode(errors="replace")
    if isinstance(plain, str):
        return None if plain.strip() in _UNKNOWN_TEXT else plain
    if not isinstance(plain, Real) or not np.isfinite(float(plain)):
        raise InputError(f"a label must be a string or a finite number, not {value!r}")
    # pandas turns whole numbers into floats as soon as one is blank.
    plain = int(plain) if isinstance(plain, float) and plain.is_integer() else plain
    return None if plain == -1 else plain
