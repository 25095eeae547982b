"""Turning a data frame into numbers: which columns to use, and how."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float32

from pgvi.data.cells import MISSING_WORDS, as_text, fold, is_one_of, listing, match_names, matches
from pgvi.errors import InputError

# One entry for each column: its "name", its "use" and, for a category, its "levels".
# The uses "number" and "category" give features; the others in `describe_columns` do not.
Plan = list[dict[str, Any]]

MAX_LEVELS = 100
_FEW_ROWS = 10  # under this, a regular step or all-distinct values may be chance

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|index|idx)|row|unnamed: \d+|)|.*[a-z](Id|ID)")
_TIME_NAME = re.compile(
    r"(.*[ _.-])?(time|timestamp|date|datetime)([ _.(\[-].*)?|t|ts|step|frame|sample|seconds?|ms",
    re.IGNORECASE,
)
_DATE = (
    r"(?i)(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -]\pL{3,9}\.?[ -]\d{2,4}"
    r"|\pL{3,9}\.? \d{1,2},? \d{4}|\d{1,2}:\d\d)([ T:.,].*)?"
)


def plan_columns(frame: pd.DataFrame, is_labelled: Bool[np.ndarray, " rows"] | None = None) -> Plan:
    """Decide the use of each column from its type, name and values. The plan is plain JSON.

    Given which rows have a label, a column that is filled only beside one is left out.
    """
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listing(repeated)}")
    plan = [
        {"name": name, **_plan_column(name, column)}
        for name, (_, column) in zip(names, frame.items(), strict=True)
    ]
    if is_labelled is not None and 0 < is_labelled.sum() < len(frame):
        for entry, (_, column) in zip(plan, frame.items(), strict=True):
            if _is_note(column, is_labelled):
                entry.update(use="note")
    if not used_columns(plan):
        # A flat or evenly rising signal is all that there is, so it is no index.
        for entry, dtype in zip(plan, frame.dtypes, strict=True):
            if (
                _is_number(dtype)
                and entry["use"] != "note"
                and not _ID_NAME.fullmatch(entry["name"])
            ):
                entry["use"] = "number"
    if not used_columns(plan):
        found = "; ".join(describe_columns(plan)) or "there are no columns"
        raise InputError(f"no column holds numbers or categories to learn from ({found})")
    return plan


def encode_columns(frame: pd.DataFrame, plan: Plan) -> Float32[np.ndarray, "rows features"]:
    """The features that `plan` asks for, from columns matched by name. NaN marks a missing number.

    A category gives one 0/1 feature for each level; a missing or new level sets none of them.
    """
    used = used_columns(plan)
    positions = match_names([entry["name"] for entry in used], list(map(str, frame.columns)))
    widths = [len(entry.get("levels", [None])) for entry in used]
    features = np.zeros((len(frame), sum(widths)), np.float32, order="F")
    for entry, position, end, width in zip(used, positions, np.cumsum(widths), widths, strict=True):
        column = frame.iloc[:, position]
        if entry["use"] == "number":
            features[:, end - 1] = _numbers(column, entry["name"])
        else:
            levels = pd.Index(entry["levels"]).get_indexer(_folded(column))
            rows = np.flatnonzero(levels >= 0)
            features[rows, end - width + levels[rows]] = 1
    return np.ascontiguousarray(features)


def used_columns(plan: Plan) -> Plan:
    return [entry for entry in plan if entry["use"] in ("number", "category")]


def describe_columns(plan: Plan) -> list[str]:
    """One line for each use, naming its columns."""
    titles = {
        "number": "used as numbers",
        "category": "used as categories",
        "id": "ignored as identifiers",
        "date": "ignored as dates or times",
        "text": "ignored as free text",
        "constant": "ignored as constant",
        "note": "ignored as notes on the labels",
    }
    groups = {use: [entry["name"] for entry in plan if entry["use"] == use] for use in titles}
    return [
        f"{titles[use]}: {listing(names, 8 if use == 'number' else 30)}"
        for use, names in groups.items()
        if names
    ]


def _is_number(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def _is_note(column: pd.Series, is_labelled: Bool[np.ndarray, " rows"]) -> bool:
    filled = column.notna().to_numpy(bool)
    if column.dtype.kind == "O":
        filled = ~is_one_of(as_text(column), MISSING_WORDS)
    return bool(filled[~is_labelled].mean() < 0.1 * filled[is_labelled].mean())


def _plan_column(name: str, column: pd.Series) -> dict[str, Any]:
    column = column.infer_objects()
    if column.dtype.kind in "mM":
        return {"use": "date"}
    if column.dtype.kind == "c":
        raise InputError(f"column {name!r} holds complex numbers")
    if _is_number(column.dtype):
        use = _use_of_numbers(name, column)
        if use != "category":
            return {"use": use}
    text = _folded(column)
    counts = text[text != ""].value_counts()
    if text.nunique() <= 1:
        return {"use": "constant"}
    if not isinstance(column.dtype, pd.CategoricalDtype):
        if matches(as_text(counts.index[:1000].to_series()), _DATE).mean() > 0.9:
            return {"use": "date"}
        is_varied = counts.sum() >= _FEW_ROWS and len(counts) > counts.sum() / 2
        if is_varied or (len(text) >= _FEW_ROWS and counts.max() == 1):  # such as a stray note
            return {"use": "text" if counts.index.str.contains(" ").mean() > 0.5 else "id"}
    return {"use": "category", "levels": sorted(counts.sort_index().nlargest(MAX_LEVELS).index)}


def _use_of_numbers(name: str, column: pd.Series) -> str:
    values = column.dropna().to_numpy(float if column.dtype.kind == "f" else np.int64)
    if np.isinf(values).any():
        return "number"  # for encode_columns to refuse, naming the row
    if len(values) == 0 or values.min() == values.max():
        return "category" if 0 < len(values) < len(column) else "constant"  # a mark, or a blank
    if _ID_NAME.fullmatch(name) and (values == values.round()).all():
        distinct = column.nunique()
        if distinct == len(values):
            return "id"
        if not name.lower().endswith("index"):  # a heat index is a measurement
            return "category" if distinct <= MAX_LEVELS else "id"
    if len(values) >= _FEW_ROWS:
        steps = np.diff(values)
        if _TIME_NAME.fullmatch(name) and (steps >= 0).mean() > 0.9:
            return "date"
        if (steps == 1).all():
            return "id"
    return "number"


def _folded(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(as_text(column))
    return pd.Series(np.array([fold(text).rstrip(".") for text in distinct], dtype=object)[codes])


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    if _is_number(column.dtype):
        values = column.to_numpy(float, na_value=np.nan)
        wrong = np.zeros(len(values), bool)
    else:
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        wrong = np.isnan(values) & (as_text(column) != "").to_numpy(bool)
    wrong |= np.abs(values) > np.finfo(np.float32).max
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"column {name!r}, row {row}: '{column.iloc[row]}' is not a finite number in float32"
        )
    return values
