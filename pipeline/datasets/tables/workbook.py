"""The sheets of an Excel workbook."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.datasets.cells import Shown, parses, seconds
from pipeline.datasets.read_options import Reading
from pipeline.datasets.tables.table import HEAD_ROWS, Grid, GridTable, Table, check_size, is_blank, unpacked_size
from pipeline.messages.errors import DeadpanError, explained

MAX_MERGED_CELLS = 1_000_000
_MERGE = re.compile(rb'mergeCell ref="([A-Z\d:]+)"')


@contextmanager
def _book(path: Path) -> Iterator[Any]:
    import openpyxl

    with explained(f"{path} is not a readable workbook", "Save it again as .xlsx."):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly
            yield book


def _as_typed(value: time | timedelta, number_format: str) -> Any:
    """Restores a typed 1:05 or 25:30, which a spreadsheet stores as hours and minutes."""
    is_long = isinstance(value, timedelta) and value.days > 0
    minutes, rest = divmod(seconds(value), 60) if parses(seconds, value) else (0, 1)
    if rest or not (is_long or "s" not in number_format.lower()):
        return value
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}"


def _value(cell: Any) -> Any:
    if isinstance(cell.value, time | timedelta):
        return _as_typed(cell.value, cell.number_format)
    if type(cell.value) not in (int, float):
        return cell.value
    number = Shown(cell.value)
    if re.fullmatch("00+", cell.number_format) and number.is_integer():
        number.shown = f"{int(number):0{len(cell.number_format)}}"
    elif percent := re.fullmatch(r"0(?:\.(0+))?%", cell.number_format):
        number.shown = f"{number:.{len(percent[1] or '')}%}"
    return number if hasattr(number, "shown") else cell.value


def _merged_ranges(path: Path, number: int) -> list[Any]:
    """Returns a sheet's merged ranges. They are counted first, since openpyxl makes an object for each cell."""
    import openpyxl
    from openpyxl.worksheet.cell_range import CellRange

    with zipfile.ZipFile(path) as archive:
        parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        ranges = [CellRange(found.decode()) for part in parts for found in _MERGE.findall(part)]
    if all(cells.min_row == cells.max_row for cells in ranges):
        return []
    if sum(cells.size["rows"] * cells.size["columns"] for cells in ranges) > MAX_MERGED_CELLS:
        raise DeadpanError(f"{path} has over {MAX_MERGED_CELLS:,} merged cells. Merge only rows that are filled in.")
    return list(openpyxl.load_workbook(path, data_only=True).worksheets[number].merged_cells.ranges)


def _fill_down(rows: list[list[Any]], merged: Any) -> None:
    """Copies a cell that is merged over several rows into each of them."""
    column = merged.min_col - 1
    first, *others = rows[merged.min_row - 1 : merged.max_row] or [[]]
    for row in others:
        if column < len(first) and not all(map(is_blank, row)):
            row += [None] * (column + 1 - len(row))
            row[column] = first[column]


class Sheet(GridTable):
    def __init__(self, path: Path, number: int, name: str, head: list[list[Any]], reading: Reading | None) -> None:
        super().__init__(path, reading, name)
        self._number = number
        self._head = head

    def heads(self) -> dict[str, Grid]:
        return {"": enumerate(self._head, 1)}

    def grid(self, way: str, header: int) -> Grid:
        with _book(self.path) as book:
            rows = []
            size = 0
            for cells in book.worksheets[self._number].iter_rows():
                rows.append(list(map(_value, cells)))
                size += unpacked_size(rows[-1])
                check_size(self.path, size)
            for merged in _merged_ranges(self.path, self._number):
                if merged.min_row > header + 1:
                    _fill_down(rows, merged)
        return enumerate(rows, 1)


def sheets(path: Path, reading: Reading | None) -> list[Table]:
    """Returns the sheets that are not empty. A workbook that cannot be read gives one that says why when it is read."""
    try:
        with _book(path) as book:
            heads = [[list(cells) for cells in islice(sheet.values, HEAD_ROWS)] for sheet in book.worksheets]
            check_size(path, sum(unpacked_size(cells) for head in heads for cells in head))
            filled = {number: head for number, head in enumerate(heads) if any(map(any, head))}
            names = {number: book.worksheets[number].title if len(filled) > 1 else "" for number in filled}
    except DeadpanError:
        filled = {}
    found: list[Table] = [Sheet(path, number, names[number], head, reading) for number, head in filled.items()]
    return found or [Sheet(path, 0, "", [], reading)]
