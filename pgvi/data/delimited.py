"""CSV in any dialect, as a grid of text."""

import array
import csv
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import clevercsv
import numpy as np
import pandas as pd

from pgvi.data.cells import NUMBER, TEXT, as_text, matches
from pgvi.data.reading import MAX_CELLS, MAX_COLUMNS, check_size, read_text
from pgvi.errors import InputError

_SAMPLE_LINES = 60
_SAMPLE_SIZE = 30_000
_BLOCK_ROWS = 20_000
_FORMULA = r"(?s)[=@+-].+"


class Dialect(NamedTuple):
    separator: str = ","
    encoding: str = "utf_8"
    newline: str = "\n"


def read_grid(path: Path) -> tuple[pd.DataFrame, Dialect]:
    """Each line as a row of text cells, titles and empty lines included, labelled by its number.

    The cells that a short line lacks are NA.
    """
    text, encoding = read_text(path)
    newline = "\r\n" if "\r\n" in text[:_SAMPLE_SIZE] else "\n"
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    separator, escape = _sniff(text)
    lines = (line[0] for line in re.finditer(".*\n|.+", text))
    reader = csv.reader(
        lines, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True
    )
    blocks: list[pd.DataFrame] = []
    ends = array.array("q", [0])
    width = 0
    while True:
        rows = []
        try:
            for row in itertools.islice(reader, _BLOCK_ROWS):
                rows.append(row)
                ends.append(reader.line_num)
        except csv.Error as error:
            raise InputError(f"{path}, line {ends[-1] + 1}: a stray quote ({error})") from error
        if not rows:
            break
        if not blocks and _lacks_row_name_header(rows):
            rows[0].insert(0, "")
        width = max(width, *map(len, rows))
        check_size(path, width, MAX_COLUMNS, "columns")
        check_size(path, width * len(ends), MAX_CELLS, "cells")
        columns = [pd.array(column, dtype=TEXT) for column in itertools.zip_longest(*rows)]
        blocks.append(pd.DataFrame(dict(enumerate(columns)), index=range(len(rows))))
    if width == 0:
        raise InputError(f"{path}: the file is empty")
    grid = pd.concat(blocks).set_axis(np.asarray(ends)[:-1] + 1)
    return grid, Dialect(separator, encoding, newline)


def _sniff(text: str) -> tuple[str, str | None]:
    """The separator, and the backslash if it escapes quotes, as in R's `write.table`."""
    lines = [line[0] for line in itertools.islice(re.finditer(r".+", text), _SAMPLE_LINES)]
    while len(lines) > 5 and sum(map(len, lines)) > _SAMPLE_SIZE:
        lines.pop()
    found = clevercsv.Sniffer().sniff("\n".join(lines), delimiters=[",", ";", "\t", "|", " "])
    escapes = found and found.escapechar == "\\" and '\\"' in text
    return (found and found.delimiter) or ",", "\\" if escapes else None


def _lacks_row_name_header(rows: list[list[str]]) -> bool:
    """Whether this is R's `write.table`, whose header has no cell over the row names."""
    body = [row for row in rows[1:] if row]
    return (
        len(rows[0]) > 1
        and all(len(row) == len(rows[0]) + 1 for row in body)
        and any(row[-1] for row in body)
        and len({row[0] for row in body}) == len(body)
    )


def write_grid(path: Path, blocks: list[pd.DataFrame], dialect: Dialect, decimal: str) -> None:
    """Write the rows of `blocks`, one block under the other, with no header of their own."""
    with path.open("w", encoding=dialect.encoding, newline="") as file:
        for block in blocks:
            block.apply(_guard_formulas).to_csv(
                file,
                header=False,
                index=False,
                sep=dialect.separator,
                decimal=decimal,
                lineterminator=dialect.newline,
            )


def _guard_formulas(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run."""
    if column.dtype.kind != "O":
        return column
    text = as_text(column)
    formula = matches(text, _FORMULA)
    if formula.any():
        formula = formula & ~matches(text, f"{NUMBER}|(?i:-inf)")
    return column.astype(object).mask(formula, "'" + text) if formula.any() else column


def unguard_formulas(text: pd.Series) -> pd.Series:
    return text.str.replace(r"^'([=@+-])", r"\1", regex=True)
