"""What the text in a table's cells means: names, numbers, and yes or no."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute

from pgvi.errors import InputError

TEXT = "string[pyarrow]"
MISSING_WORDS = (
    *("", "na", "n/a", "nan", "null", "none", "<na>", "?", "-", "."),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
YES_WORDS = ("1", "1.0", "1,0", "+1", "true", "t", "yes", "y", "x", "✓")
NO_WORDS = ("0", "0.0", "0,0", "false", "f", "no", "n")

_FEW_VALUES = 10
_SPACES = " \u00a0\u202f'’"


def _number_pattern(mark: str, other: str) -> str:
    whole = rf"([1-9]\d?\d?([{other}{_SPACES}]\d\d\d)+|\d+)"
    return rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NUMBER = f"({_NUMBER['.']}|{_NUMBER[',']})"
_UNIT = re.compile(r"[$€£¥]\s?(?=\d)|\s?([%$€£¥]|°[CF]?)$|\s[^\W\d]\S{0,4}$")


def fold(text: str) -> str:
    """The form in which two spellings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def listing(names: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def match_names(wanted: Sequence[str], names: Sequence[str], what: str = "column") -> list[int]:
    """Where each of `wanted` is among `names`: as spelt, else whatever its case and spacing."""
    exact = {name: position for position, name in enumerate(names)}
    loose = {fold(name): position for position, name in enumerate(names)}
    positions = [exact.get(name, loose.get(fold(name), -1)) for name in wanted]
    if missing := [name for name, at in zip(wanted, positions, strict=True) if at < 0]:
        raise InputError(f"no {what} named {listing(missing)}; found {listing(names, 12)}")
    return positions


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as trimmed text: "" where missing, and "2" for 2.0."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(_cell_text).astype(TEXT)
    text = pyarrow.compute.utf8_trim_whitespace(pyarrow.array(column, "large_string").fill_null(""))
    return pd.Series(pd.arrays.ArrowStringArray(text), column.index)


def _cell_text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ";".join(map(_cell_text, value))
    if pd.isna(value):
        return ""
    if (
        isinstance(value, float | np.floating)
        and float(value).is_integer()
        and -1e15 < value < 1e15
    ):
        return str(int(value))
    return str(value)


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """Whether each cell is `pattern`, in RE2's syntax; pandas' choice of engine varies."""
    return np.array(pyarrow.compute.match_substring_regex(pyarrow.array(text), f"^(?:{pattern})$"))


def is_one_of(text: pd.Series, words: Sequence[str]) -> np.ndarray:
    lower = pyarrow.compute.utf8_lower(pyarrow.array(text))
    return np.array(pyarrow.compute.is_in(lower, pyarrow.array(words, lower.type)))


def decimal_mark(text: pd.Series) -> str | None:
    """The mark that more of these cells need in order to be numbers; None if they do not tell."""
    lead = int(matches(text, _NUMBER["."]).sum()) - int(matches(text, _NUMBER[","]).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def parse_numbers(
    text: pd.Series, usual_mark: str | None, place: Callable[[int], str]
) -> np.ndarray | None:
    """The cells as floats, NaN where missing; None if they are not mostly numbers.

    `usual_mark` is the table's decimal mark, for a column whose own cells do not tell.
    `place` names a row in messages.
    """
    if usual_mark != ",":
        with contextlib.suppress(ValueError):  # most columns need none of the patterns below
            if not np.isinf(numbers := _floats(text)).any():
                return numbers
    present = ~is_one_of(text, MISSING_WORDS)
    text = _without_unit(_plain_signs(text), present)
    numeric = matches(text, NUMBER)
    if numeric.sum() < 0.8 * present.sum() and not _are_readings(text[numeric], present):
        true = is_one_of(text, ["true"])
        boolean = (true | is_one_of(text, ["false"]) | ~present).all()
        return np.where(present, true, np.nan) if boolean else None

    has_comma = text.str.contains(",", regex=False).to_numpy(bool) & numeric
    mark = "."
    if has_comma.any() or usual_mark == ",":
        found = decimal_mark(text) or usual_mark
        if found is None:
            row = int(has_comma.argmax())
            raise InputError(
                f"{place(row)}: the comma in {text.iloc[row]!r} may mark decimals or thousands; "
                "save the numbers with a decimal point and no thousands separator"
            )
        mark, numeric = found, matches(text, _NUMBER[found])
    if (stray := present & ~numeric).any():
        row = int(stray.argmax())
        raise InputError(
            f"{place(row)}: {text.iloc[row][:60]!r} is not a finite number like the rest of its "
            "column; correct or empty the cell, or --ignore the column"
        )
    grouping = "," if mark == "." else "."
    plain = text.str.replace(f"[{grouping}{_SPACES}]", "", regex=True).str.replace(",", ".")
    return _floats(plain.where(numeric))


def _plain_signs(text: pd.Series) -> pd.Series:
    """Full-width digits as plain ones, and "−5" and an accountant's "(5)" and "5-" as "-5"."""
    plain = pyarrow.compute.utf8_normalize(pyarrow.array(text), "NFKC")
    text = pd.Series(pd.arrays.ArrowStringArray(plain), text.index)
    return text.str.replace(r"^(?:−(.*)|\((.*\d.*)\)|(.*\d)-)$", r"-\1\2\3", regex=True)


def _are_readings(numbers: pd.Series, present: np.ndarray) -> bool:
    """Whether these are measurements among remarks such as "<0.1", and no codes or categories."""
    fractions = numbers[matches(numbers, r".*[.,].*")]
    return bool(len(fractions) > present.sum() / 4 and fractions.nunique() >= _FEW_VALUES)


def _floats(text: pd.Series) -> np.ndarray:
    written = pyarrow.array(text)
    numbers = pyarrow.compute.if_else(pyarrow.compute.equal(written, ""), None, written)
    return np.array(numbers.cast("float64"))


def _without_unit(text: pd.Series, present: np.ndarray) -> pd.Series:
    """The cells without the currency or unit of the first: "$5", "12%", "3.5 kg"."""
    first = text.iloc[int(present.argmax())]
    unit = _UNIT.search(first)
    if unit is None or not re.fullmatch(NUMBER, first.replace(unit[0], "")):
        return text
    return text.str.replace(unit[0], "", regex=False)
