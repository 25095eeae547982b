"""Features and candidate tags from a file of any format, and people's verdicts on the tags."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from pgvi.data import cells, matrices
from pgvi.data.arff import read_arff
from pgvi.data.labels import read_tags
from pgvi.data.reading import about
from pgvi.data.tables import Table, read_table, select_columns
from pgvi.errors import InputError

MATRIX_SUFFIXES = (".mat", ".npz")
_TAG_COLUMNS = ("tags", "labels", "candidates", "tag", "label")
_FEW_TAGS = 20
_REPORT_COLUMNS = ("row", "label", "probability", "verdict", "tagged")
_TRUE = (*(word for word in cells.YES_WORDS if word != "x"), "right", "correct", "keep", "ok")
_FALSE = (*cells.NO_WORDS, "wrong", "incorrect", "remove")


class Tagged(NamedTuple):
    features: pd.DataFrame | matrices.Features
    candidates: scipy.sparse.csr_array  # (rows, labels) of 0/1
    label_names: list[str]
    feature_names: list[str] | None = None  # of a matrix, where the file has them
    table: Table | None = None  # where the file is one


def read_tagged(path: Path, labels: str | None = None, ignore: str | None = None) -> Tagged:
    """Read a table, ARFF, .mat or .npz. `labels` and `ignore` are as for `select_columns`."""
    if path.suffix.lower() in MATRIX_SUFFIXES:
        if ignore:
            raise InputError(f"{path}: a matrix has no column names for --ignore")
        tagged = _from_matrices(path, labels)
    elif path.suffix.lower() == ".arff":
        tagged = _from_arff(path, labels, ignore)
    else:
        tagged = _from_table(read_table(path), labels, ignore)
    if tagged.candidates.nnz == 0:
        raise InputError(f"{path}: no row has a tag")
    return tagged


def other_columns(names: Sequence[str], taken: Sequence[str], ignore: str | None) -> list[str]:
    """The columns left to learn from."""
    left_out = {*taken, *select_columns(ignore or "", names)}
    if others := [name for name in names if name not in left_out]:
        return others
    raise InputError("no column is left to learn from")


def _from_table(table: Table, labels: str | None, ignore: str | None) -> Tagged:
    with about(table.source):
        usual = [name for name in table.names if cells.fold(name) in _TAG_COLUMNS]
        if not labels and len(usual) != 1:
            found = cells.listing(table.names, 12)
            raise InputError(f"say which columns hold the tags with --labels; found {found}")
        chosen = select_columns(labels, table.names) if labels else usual
        others = other_columns(table.names, chosen, ignore)
    return Tagged(table.frame(others), *read_tags(table, chosen), table=table)


def _from_arff(path: Path, labels: str | None, ignore: str | None) -> Tagged:
    arff = read_arff(path)
    with about(path):
        if not labels:
            chosen = arff.label_names()
        elif labels.lower().endswith(".xml"):
            chosen = arff.names_in_xml(Path(labels))
        else:
            chosen = select_columns(labels, arff.names, "attribute")
        others = other_columns(arff.names, chosen, ignore)
    stored = arff.values[:, cells.match_names(others, arff.names)]
    if stored.nnz >= matrices.SPARSE_BELOW * np.prod(stored.shape):
        return Tagged(arff.frame(others), arff.labels(chosen), chosen)
    features, feature_names = arff.matrix(others)
    return Tagged(features, arff.labels(chosen), chosen, feature_names)


def _from_matrices(path: Path, labels: str | None) -> Tagged:
    variables = matrices.read_variables(path)
    names = list(variables)
    with about(path):
        chosen = names[cells.match_names([labels], names, "variable")[0]] if labels else None
    features, target, candidates = matrices.as_matrices(variables, str(path), chosen)
    tags = target if candidates is None else candidates
    if tags is None:
        raise InputError(
            f"{path}: no variable holds the tags: name it 'candidates', or pass --labels; "
            f"found {cells.listing(names)}"
        )
    given = variables.get("label_names", range(tags.shape[1]))
    label_names = [str(name).strip() for name in np.ravel(given)]
    if not len(label_names) == len(set(label_names)) == tags.shape[1]:
        raise InputError(f"{path}: 'label_names' must be {tags.shape[1]} different strings")
    return Tagged(features, tags, label_names)


def read_verdicts(path: Path, data: Tagged) -> dict[tuple[int, int], int]:
    """(row, label) -> 1 or 0, from a table with the columns row, label and verdict."""
    table, rows, label_names = read_table(path), data.candidates.shape[0], data.label_names
    row, label, verdict = map(table.find, ("row", "label", "verdict"))
    words = table.text(verdict).str.lower()
    lines = np.flatnonzero(~cells.is_one_of(words, cells.MISSING_WORDS))
    numbers = pd.to_numeric(table.values(row), errors="coerce").to_numpy(float, na_value=np.nan)
    spellings = table.text(label).to_numpy(object)
    positions = {cells.fold(name): at for at, name in enumerate(label_names)}
    positions |= {name: at for at, name in enumerate(label_names)}

    verdicts: dict[tuple[int, int], int] = {}
    for line, word in zip(lines.tolist(), words.iloc[lines], strict=True):
        position = positions.get(spellings[line], positions.get(cells.fold(spellings[line])))
        if word not in _TRUE + _FALSE:
            problem = verdict, f"{word[:40]!r} is no verdict: write yes or no, or leave it empty"
        elif not (0 <= numbers[line] < rows and numbers[line].is_integer()):
            problem = row, f"expected one of the data's rows, from 0 to {rows - 1}"
        elif position is None:
            problem = label, f"the data have no label {spellings[line][:60]!r}"
        elif verdicts.setdefault((int(numbers[line]), position), int(word in _TRUE)) != (
            word in _TRUE
        ):
            problem = verdict, "an earlier line gives this tag the opposite verdict"
        else:
            continue
        raise InputError(f"{table.place(problem[0], line)}: {problem[1]}")
    _check_identifiers(table, lines, numbers[lines].astype(int), data.table)
    _check_same_rows(table, numbers, pd.Series(spellings).map(positions).to_numpy(float), data)
    return verdicts


def _check_identifiers(
    report: Table, lines: np.ndarray, rows: np.ndarray, table: Table | None
) -> None:
    """Refuse a verdict whose identifier is now another row's. One that Excel mangled passes."""
    for name in set(report.names) - set(_REPORT_COLUMNS):
        if table is not None and name in table.names:
            given, own = report.text(name).iloc[lines], table.text(name)
            differs = given.to_numpy(object) != own.iloc[rows].to_numpy(object)
            if (moved := differs & given.isin(own[own != ""]).to_numpy(bool)).any():
                at = int(moved.argmax())
                raise InputError(
                    f"{report.place(name, int(lines[at]))}: {given.iloc[at][:60]!r} is no longer "
                    f"in row {rows[at]} of the data, so rows seem to have moved; put them back"
                )


def _check_same_rows(report: Table, rows: np.ndarray, labels: np.ndarray, data: Tagged) -> None:
    """Refuse a report whose likely tags the data lack: its verdicts would fall on other rows."""
    if "probability" not in report.names:
        return
    likely = pd.to_numeric(report.values("probability"), errors="coerce").to_numpy(float) >= 0.5
    if "tagged" in report.names:
        likely &= cells.is_one_of(report.text("tagged"), cells.YES_WORDS)
    likely &= (rows >= 0) & (rows < data.candidates.shape[0]) & (labels >= 0)
    if likely.sum() >= _FEW_TAGS:
        found = data.candidates[rows[likely].astype(int), labels[likely].astype(int)]
        # A row that is added or deleted moves only those after it, so count from the end too.
        from_end = np.cumsum(found[np.argsort(-rows[likely], kind="stable")] == 0)
        shares = (from_end / np.arange(1, len(found) + 1))[_FEW_TAGS - 1 :]
        if shares[-1] > 0.1 or shares.max() > 0.25:
            absent = from_end[-1]
            raise InputError(
                f"{report.source}: {absent:,} of its likely tags are not in the data, so rows seem "
                "to have moved since it was written; if they have not, delete its column "
                "'probability'"
            )
