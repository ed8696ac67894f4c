"""What all kinds of table share, and the plainest kind: CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.datasets.file_limits import MAX_TABLE_BYTES
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name
from pipeline.storage.characters import encoding_of, read_text

# What all kinds of table share.

HEAD_BYTES = 1 << 16  # in which a header is looked for
HEAD_ROWS = 30

Report = Callable[[str, str], None]  # where, cause
Grid = Iterator[tuple[int, list[Any]]]  # row number, cells


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise DeadpanError(f"{path} holds {size >> 20} MB, over the limit of {MAX_TABLE_BYTES >> 20} MB. Split it.")


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, Any]
    names: dict[str, str] = field(default_factory=dict)  # of the columns, where `cells` is keyed by role

    def is_empty(self, column: str) -> bool:
        return is_blank(self.cells.get(column))


@dataclass(frozen=True)
class Contents:
    where: str  # the header is
    headers: dict[str, str]  # as they are written, by their normalised names
    rows: list[Row]


def contents_of(where: str, records: Iterable[tuple[str, dict[str, Any]]], report: Report) -> Contents:
    """From flat records, each with its place."""
    rows = []
    headers: dict[str, str] = {}
    for place, record in records:
        names = {column_name(key): key for key in record}
        if len(names) < len(record):
            report(place, "a field stands twice; keep one")
        headers |= names
        rows.append(Row(place, {name: record[key] for name, key in names.items()}))
    return Contents(where, headers, rows)


class Table:
    """`text_column` is the user's name for the text, by which lines are found in nested records and among tiers."""

    def __init__(self, path: Path, encoding: str = "auto", sheet: str = "", text_column: str = "") -> None:
        self.path = path
        self.files = [path]  # all that it is read from
        self.text_column = text_column
        self.encoding = encoding
        self.sheet = sheet
        self.separator = ""  # between the cells of a text file, once it has been read
        self.notes: list[str] = []

    def __str__(self) -> str:
        return f"{self.path}#{self.sheet}" if self.sheet else str(self.path)

    def text(self) -> str:
        check_size(self.path, self.path.stat().st_size)
        return read_text(self.path, self.encoding, self.notes)

    def head(self) -> str:
        """The start of the text. A file that only lies beside the dataset is not refused for its encoding."""
        with self.path.open("rb") as file:
            content = file.read(HEAD_BYTES)
        return content.decode(encoding_of(content, self.encoding), "replace").lstrip("\ufeff")

    def names(self, wanted: Iterable[str]) -> set[str]:
        """Those of the wanted columns that it has."""
        raise NotImplementedError

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        """The header is the row with most of the `wanted` columns."""
        raise NotImplementedError


class GridTable(Table):
    """Rows of cells under a header, which may have a title above it."""

    def heads(self) -> dict[str, Grid]:
        """The first rows, for each way to read the file."""
        raise NotImplementedError

    def grid(self, way: str, header: int) -> Grid:
        raise NotImplementedError

    @cached_property
    def _candidates(self) -> list[tuple[str, int, set[str]]]:
        return [
            (way, position, set(map(column_name, cells)))
            for way, grid in self.heads().items()
            for position, (_, cells) in enumerate(islice(grid, HEAD_ROWS))
            if not all(map(is_blank, cells))
        ]

    def _header(self, wanted: set[str]) -> tuple[str, int, set[str]]:
        """The way to read the file, the header's position, and its names."""
        return max(self._candidates, key=lambda candidate: len(candidate[2] & wanted), default=(",", 0, set()))

    def names(self, wanted: Iterable[str]) -> set[str]:
        wanted = set(wanted)
        return self._header(wanted)[2] & wanted

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        way, position, _ = self._header(set(wanted))
        self.separator = way
        lines = islice(self.grid(way, position), position, None)
        number, header = next(lines, (1, []))
        names = [column_name(cell) for cell in header]
        at_header = f"{self}, row {number}"
        if set(names) & set(wanted):
            for name in sorted(name for name, count in Counter(names).items() if name and count > 1):
                report(at_header, f"the column `{name}` stands twice; keep one")
        rows = []
        for number, cells in lines:
            where = f"{self}, row {number}"
            if all(map(is_blank, cells)) or cells == header:
                continue
            if not all(map(is_blank, cells[len(names) :])):
                report(where, f"{len(cells)} cells under {len(names)} headers; put quotes around text with separators")
            else:
                rows.append(Row(where, dict.fromkeys(names) | dict(zip(names, cells, strict=False))))
        written = ("" if cell is None else " ".join(str(cell).split()) for cell in header)
        return Contents(at_header, dict(zip(names, written, strict=True)), rows)


# CSV and TSV.

DELIMITERS = ",;\t|"


def _lines(text: str) -> str:
    csv.field_size_limit(MAX_TABLE_BYTES)
    return re.sub(r"\r*\n|\r", "\n", text)


def _reader(text: str, delimiter: str, strict: bool) -> Grid:
    # Padding after a closing quote would fail the strict reader, which is what finds a quote left open.
    text = re.sub(rf'(?<=[^"{delimiter}\n]") +(?=[{delimiter}\n])', "", text)
    return enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1)


def _unquoted(text: str, header: int) -> list[list[str]] | None:
    """The rows of a TSV that was written without quoting, if every line has its header's cells."""
    rows = [line.split("\t") for line in text.split("\n")]
    widths = {len(row) for row in rows[header:] if any(map(str.strip, row))}
    return rows if len(widths) == 1 and widths != {1} else None


class CsvTable(GridTable):
    def heads(self) -> dict[str, Grid]:
        head = _lines(self.head())
        return {delimiter: _reader(head, delimiter, strict=False) for delimiter in DELIMITERS}

    def grid(self, way: str, header: int) -> Grid:
        """Between tabs, a quote that does not close within its line is part of the text."""
        text = _lines(self.text())
        rows = []
        plain = _unquoted(text, header) if way == "\t" and '"' in text else None
        try:
            for _, cells in _reader(text, way, strict=True):
                rows.append(cells)
        except csv.Error as error:
            if not plain:
                raise DeadpanError(
                    f"{self.path}, row {len(rows) + 1}: its quotes do not pair up ({error}). "
                    'Put the whole cell in quotes, and write a quote inside it as "".'
                ) from error
            rows = plain
        return enumerate(plain if plain and any("\n" in cell for row in rows for cell in row) else rows, 1)
