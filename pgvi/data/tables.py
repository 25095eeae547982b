"""Tables as people save them: CSV in any dialect, .xlsx and Parquet."""

import dataclasses
import fnmatch
import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pgvi.data import cells, delimited
from pgvi.data.output import written_whole
from pgvi.data.reading import MAX_CELLS, about, check_size, decoding
from pgvi.errors import InputError

_FORMATS = {".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".pq": "parquet"}
_NOT_TABLES = (
    *(".xls", ".ods", ".json", ".gz", ".zip", ".npy", ".npz", ".mat", ".arff"),
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff"),
)
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_HEAD_ROWS = 50
_RULE = r"'?[-=_*#~`]{3,}"  # a line drawn across the page
_UNIT = r"[(\[].{1,20}[)\]]|\D.{0,11}|1/.{1,10}"


@dataclasses.dataclass(frozen=True)
class Table:
    """A file's cells as they were, so that they can be written back, and where its data are."""

    source: str  # for messages
    format: str
    above: pd.DataFrame  # the header, and any title over it
    body: pd.DataFrame  # all that is under the header, labelled by line and by column position
    columns: dict[str, int]  # name -> position; blank columns are left out
    rows: np.ndarray  # the positions in `body` that are not empty
    has_header: bool = True  # without one, columns are named by their number, from 1
    dialect: delimited.Dialect = dataclasses.field(default_factory=delimited.Dialect)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def unit(self) -> str:
        return "line" if self.format == "csv" else "row"

    def lines(self, rows: Sequence[int | np.integer]) -> list[int]:
        """The numbers under which an editor or a spreadsheet shows these data rows."""
        return self.body.index[self.rows[np.array(rows, int)]].tolist()

    def place(self, name: str, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines([row])[0]}, column {name!r}"

    def raw(self, name: str) -> pd.Series:
        return self.body[self.columns[name]].iloc[self.rows].reset_index(drop=True)

    def text(self, name: str) -> pd.Series:
        return delimited.unguard_formulas(cells.as_text(self.raw(name)))

    def find(self, name: str) -> str:
        with about(self.source):
            return self.names[cells.match_names([name], self.names)[0]]

    @functools.cached_property
    def decimal_mark(self) -> str | None:
        sample = self.body.iloc[self.rows[:1000], :100].to_numpy(object).ravel()
        written = [cell for cell in sample if isinstance(cell, str)]
        return cells.decimal_mark(cells.as_text(pd.Series(written, dtype=cells.TEXT)))

    def with_bare_rows(self) -> "Table":
        """This table with its rows of bare separators as data, but for those at either end."""
        if self.format != "csv":
            return self
        complete = self.body[max(self.columns.values())].notna().to_numpy()
        rows = np.union1d(self.rows, np.flatnonzero(complete))
        return dataclasses.replace(
            self, rows=rows[(rows >= self.rows[0]) & (rows <= self.rows[-1])]
        )

    def values(self, name: str) -> pd.Series:
        """A column as numbers where it holds numbers, else as text."""
        raw = self.raw(name).infer_objects()
        if raw.dtype.kind != "O":
            return raw
        typed = self.format != "csv" and raw.map(lambda cell: isinstance(cell, float)).any()
        mark = "." if typed else self.decimal_mark
        numbers = cells.parse_numbers(cells.as_text(raw), mark, functools.partial(self.place, name))
        if numbers is None or (
            (numbers > 2**53).any() and cells.matches(self.text(name), r"\d{16,}|").all()
        ):  # long codes, which floats would round together
            return self.text(name)
        return pd.Series(numbers)

    def frame(self, names: Sequence[str], text: Collection[str] = ()) -> pd.DataFrame:
        """The `values` of these columns; those in `text` are not read as numbers."""
        columns = {name: self.text(name) if name in text else self.values(name) for name in names}
        return pd.DataFrame(columns, index=range(len(self)))


def table_format(path: Path) -> str:
    if path.suffix.lower() in _NOT_TABLES:
        raise InputError(f"{path}: a table must be CSV, .xlsx or .parquet, not {path.suffix}")
    return _FORMATS.get(path.suffix.lower(), "csv")


def read_table(path: Path) -> Table:
    kind = table_format(path)
    if kind == "parquet":
        return _read_parquet(path)
    if kind == "csv":
        grid, dialect = delimited.read_grid(path)
        return dataclasses.replace(_find_table(grid, str(path), kind), dialect=dialect)
    from pgvi.data import workbooks

    grid, sheet = workbooks.read_grid(path)
    return _find_table(grid, f"{path}, sheet {sheet!r}", kind)


def select_columns(choice: str, names: Sequence[str], what: str = "column") -> list[str]:
    """The columns in a comma-separated `choice` of names, patterns `tag_*` and ranges `a:z`."""
    known = {cells.fold(name) for name in names}
    chosen: list[str] = []
    for part in [choice] if cells.fold(choice) in known else filter(None, choice.split(",")):
        folded = cells.fold(part)
        fitting = [name for name in names if fnmatch.fnmatchcase(cells.fold(name), folded)]
        if folded not in known and fitting:
            chosen += fitting
        else:
            ends = [part.strip()] if folded in known else part.split(":", 1)
            positions = cells.match_names(ends, names, what)
            chosen += names[min(positions) : max(positions) + 1]
    return list(dict.fromkeys(chosen))


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with decoding(path, "Parquet"), path.open("rb") as file:
        stored = pyarrow.parquet.ParquetFile(file)
        size = stored.metadata.num_rows * stored.metadata.num_columns
        check_size(path, size, MAX_CELLS, "cells")
        frame = stored.read().to_pandas(integer_object_nulls=True)
        frame = frame.reset_index(drop=not any(frame.index.names))
    names = [str(name) for name in frame.columns]
    body = frame.set_axis(range(len(names)), axis=1)
    columns = _named(dict(enumerate(names)), str(path))
    if body.empty:
        raise InputError(f"{path}: the table has no rows")
    return Table(str(path), "parquet", pd.DataFrame([names]), body, columns, np.arange(len(body)))


def _find_table(grid: pd.DataFrame, source: str, kind: str) -> Table:
    text = [cells.as_text(column) for _, column in grid.items()]
    filled = np.array([~cells.is_one_of(column, ("", "-")) for column in text]).T
    filled[:, 0] &= filled[:, 1:].any(axis=1) | ~cells.matches(text[0], _RULE)
    if not filled.any():
        raise InputError(f"{source}: there is no table in it")
    lines = np.flatnonzero(filled.any(axis=1))
    head = np.array([column.iloc[lines[:_HEAD_ROWS]].to_numpy(object) for column in text]).T
    header = _header_row(head)
    has_header = not _is_row_of_data(head[header])
    start = lines[header] + has_header
    titles = delimited.unguard_formulas(pd.Series(head[header], dtype=cells.TEXT)).tolist()
    if not has_header:
        titles = [str(position + 1) for position in range(len(titles))]
    used = np.flatnonzero(filled[lines[header] :].any(axis=0))
    names = {int(position): titles[position] or f"Unnamed: {position}" for position in used}
    lines = _without_footnotes(lines, filled, text[0])
    rows = lines[header + has_header + _is_row_of_units(head[header + has_header :]) :] - start
    if len(rows) == 0:
        raise InputError(f"{source}: there are no rows under the header")
    above, body = grid.iloc[:start], grid.iloc[start:]
    table = Table(source, kind, above, body, _named(names, source), rows, has_header)

    # Only the first column may lack a name: pandas and R keep their row names there.
    for position in used[1:]:
        if not titles[position]:
            row = int(filled[start:, position][rows].argmax())
            raise InputError(
                f"{table.place(names[position], row)}: a value under no column name; "
                "name the column, or look for a stray separator"
            )
    first, last = table.names[0], text[used[0]].iloc[lines[-1]]
    if cells.fold(last).rstrip(":") in ("total", "totals", "grand total", "sum") and (
        (text[used[0]] == last).sum() == 1
    ):
        raise InputError(f"{table.place(first, -1)}: a row of totals is not data; remove it")
    return table


def _without_footnotes(lines: np.ndarray, filled: np.ndarray, first: pd.Series) -> np.ndarray:
    """The filled `lines` but for the last ones, if they are lone words set off by an empty line."""
    end = len(lines)
    while end and filled[lines[end - 1], 1:].sum() == 0 and first.iloc[lines[end - 1]][0].isalpha():
        end -= 1
    set_off = 1 < end < len(lines) and lines[end] - lines[end - 1] > lines[end - 1] - lines[end - 2]
    return lines[:end] if set_off else lines


def _header_row(head: np.ndarray) -> int:
    """The first row that is about as wide as the table, or a wider row of names just under it."""
    numeric = cells.matches(pd.Series(head.ravel(), dtype=cells.TEXT), cells.NUMBER)
    wordy = numeric.reshape(head.shape).sum(axis=1) == 0
    first = int((head != "").any(axis=0).argmax())
    widths = (head[:, first + 1 :] != "").sum(axis=1)  # the first name may be blank
    header = int((2 * widths >= max(np.median(widths), min(widths.max(), 1))).argmax())
    for row in range(header + 1, min(header + 10, len(head) - 1)):
        widest = widths[row] == widths.max() > widths[header]
        if widest and wordy[row] and not wordy[row + 1 :].any():
            return row
    return header


def _is_row_of_data(row: np.ndarray) -> bool:
    """Whether this is mostly readings, and no run of numbers that name columns: 400.5, 401 ..."""
    text = pd.Series(row[row != ""], dtype=cells.TEXT).str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce").dropna().to_numpy(float)
    steps = np.sign(np.diff(numbers))
    is_scale = len(numbers) >= 5 and abs(steps.sum()) == len(steps)
    return bool(2 * len(numbers) >= len(text) and (numbers % 1 > 0).any() and not is_scale)


def _is_row_of_units(body: np.ndarray) -> bool:
    """Whether the first of these rows has words, such as "m/s", over the columns of numbers."""
    text = pd.Series(body.ravel(), dtype=cells.TEXT)
    numeric, blank, unit = (
        test.reshape(body.shape)
        for test in (
            cells.matches(text, cells.NUMBER),
            cells.is_one_of(text, (*cells.MISSING_WORDS, "inf", "-inf")),
            cells.matches(text, _UNIT),
        )
    )
    if len(body) < 3 or numeric[0].any():
        return False
    of_numbers = (numeric | blank)[1:].all(axis=0) & numeric[1:].any(axis=0)
    units = (of_numbers & unit[0] & ~blank[0]).sum()
    return bool(units >= min(2, max(1, (~blank[0]).sum())))


def _named(names: Mapping[int, str], source: str) -> dict[str, int]:
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(
            f"{source}: more than one column is named {cells.listing(repeated)}; "
            "the table needs a header row with a name for each column"
        )
    return {name: position for position, name in names.items()}


def check_table_output(path: Path, rows: int) -> None:
    """Refuse a format that cannot hold the result, before the work of making it."""
    if table_format(path) == "xlsx":
        from pgvi.data import workbooks

        check_size(
            f"cannot write {path}, only .csv or .parquet", rows + 1, workbooks.MAX_ROWS, "rows"
        )


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write a new table in the format that the suffix names, whole or not at all."""
    # Excel reads UTF-8 only after a byte-order mark.
    words = [map(str, column.unique()) for _, column in frame.items() if column.dtype.kind == "O"]
    plain = all(word.isascii() for group in [frame.columns, *words] for word in group)
    separator = _SEPARATORS.get(path.suffix.lower(), ",")
    dialect = delimited.Dialect(separator, "utf_8" if plain else "utf_8_sig")
    _write(path, pd.DataFrame([frame.columns]), frame, dialect, ".")


def write_amended(path: Path, table: Table, changes: Mapping[str, pd.Series]) -> None:
    """Write `table` back with columns replaced or added; `changes` have a value for each data row.

    In its own format the table keeps its title, empty rows, dialect and the spelling of each cell.
    """
    if table_format(path) != table.format:
        columns = {name: table.raw(name) for name in table.names} | dict(changes)
        write_table(path, pd.DataFrame({n: _retyped(c, table) for n, c in columns.items()}))
        return
    above, body = pd.DataFrame(table.above.to_numpy(object)), table.body.copy(deep=False)
    for name, values in changes.items():
        position = table.columns.get(name, body.shape[1])
        body[position] = values.set_axis(body.index[table.rows])
        if name not in table.columns and table.has_header:
            above[position] = [*[""] * (len(above) - 1), name]
    dialect, suffix = table.dialect, path.suffix.lower()
    if suffix in _SEPARATORS and not table.source.lower().endswith(suffix):
        dialect = dialect._replace(separator=_SEPARATORS[suffix])
    _write(path, above, body, dialect, table.decimal_mark or ".")


def _retyped(column: pd.Series, table: Table) -> pd.Series:
    """A column for another format: one type throughout, and numbers where nothing is lost."""
    column = column.infer_objects()
    if column.dtype.kind != "O":
        return column
    text = delimited.unguard_formulas(cells.as_text(column))
    if cells.matches(
        text, r"0\d+|\d{16,}|.*[$€£¥].*|.*\d\s?[%°].*|.*\d\s\pL.*"
    ).any():  # codes, units
        return text
    try:
        numbers = cells.parse_numbers(text, table.decimal_mark, str)
    except InputError:
        return text
    if numbers is None:
        return text
    whole = not (abs(numbers) > 2**53).any() and (np.nan_to_num(numbers % 1) == 0).all()
    return pd.Series(numbers, dtype="Int64" if whole else float)


def _write(
    path: Path, above: pd.DataFrame, body: pd.DataFrame, dialect: delimited.Dialect, decimal: str
) -> None:
    with written_whole(path) as partial:
        if table_format(path) == "parquet":
            body.set_axis(list(above.iloc[-1]), axis=1).to_parquet(partial, index=False)
        elif table_format(path) == "xlsx":
            from pgvi.data import workbooks

            workbooks.write_grid(partial, [above, body])
        else:
            delimited.write_grid(partial, [above, body], dialect, decimal)
