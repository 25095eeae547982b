"""Excel's .xlsx, as a grid of cells that keep their types."""

import datetime
import zipfile
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from pgvi.data.cells import as_text
from pgvi.data.reading import MAX_CELLS, check_size, decoding
from pgvi.errors import InputError

MAX_ROWS = 1_048_576  # Excel's own
_MAX_BYTES = 4 * 2**30
_COVER_CELLS = 200  # a sheet with fewer may be a cover or a legend


def read_grid(path: Path) -> tuple[pd.DataFrame, str]:
    """The cells and the title of the first visible sheet of some size, else of the largest."""
    with decoding(path, "an Excel workbook"), path.open("rb") as file:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
        check_size(path, unpacked, _MAX_BYTES, "unpacked bytes")
        sheets = {}
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # the stated size is often wrong
            rows = []
            for row in sheet.values:
                rows.append(row)
                check_size(path, len(rows), MAX_ROWS, "rows")
            check_size(path, len(rows) * max(map(len, rows), default=0), MAX_CELLS, "cells")
            sheets[sheet.title] = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object)
            if sheets[sheet.title].notna().to_numpy().sum() >= _COVER_CELLS:
                return sheets[sheet.title], sheet.title
    if not sheets:
        raise InputError(f"{path}: the workbook has no visible sheet")
    title = max(sheets, key=lambda title: sheets[title].notna().to_numpy().sum())
    return sheets[title], title


def write_grid(path: Path, blocks: list[pd.DataFrame]) -> None:
    """Write the rows of `blocks`, one block under the other. Text is never a formula."""
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cell(value: Any) -> Any:
        if getattr(value, "tzinfo", None) or not pd.api.types.is_scalar(value):
            value = None if value is None else as_text(pd.Series([value], dtype=object))[0]
        if pd.isna(value) or value == "":
            return None
        if isinstance(value, int | float | datetime.date | datetime.time | datetime.timedelta):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        text.data_type = "s"
        return text

    for block in blocks:
        for row in block.itertuples(index=False, name=None):
            sheet.append([cell(getattr(value, "item", lambda v=value: v)()) for value in row])
    workbook.save(path)
