"""What all kinds of table share, and the plainest kind: CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.datasets.cells import EMOTIONS, binary, mostly, number, parses
from pipeline.datasets.read_options import Reading
from pipeline.datasets.tables.column_names import known_names
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name
from pipeline.storage.characters import encoding_of, read_text

MAX_TABLE_BYTES = 256 << 20  # of a file, and of its cells once they are unpacked
TEXT_SOURCE = "text_source"  # the column that `deadpan lines` adds
HEAD_BYTES = 1 << 16  # in which a header is looked for
HEAD_ROWS = 30

Report = Callable[[str, str], None]  # where, cause
Grid = Iterator[tuple[int, list[Any]]]  # row number, cells


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def check_size(path: Path | str, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise DeadpanError(
            f"{path} holds {size >> 20} MB or more, which is over the limit of {MAX_TABLE_BYTES >> 20} MB for an "
            "unpacked table. Split it, or leave out the columns that deadpan does not need."
        )


def unpacked_size(cells: Iterable[Any]) -> int:
    """Counts a row's bytes. A small file can repeat one long text, or leave most of a wide row unwritten."""
    return sum(len(cell) + 1 if isinstance(cell, str | list) else 8 for cell in cells)


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, Any]
    names: dict[str, str] = field(default_factory=dict)  # of the columns, where `cells` is keyed by role
    votes: tuple["Row", ...] = ()  # each rater's row, where several rated this line

    def is_empty(self, column: str) -> bool:
        return is_blank(self.cells.get(column))


@dataclass(frozen=True)
class Contents:
    where: str  # the place of the header, for messages
    headers: dict[str, str]  # as they are written, by their normalised names
    rows: list[Row]
    in_order: list[str] = field(default_factory=list)  # the header's cells, where the file has such a row


def contents_of(where: str, records: Iterable[tuple[str, dict[str, Any]]], report: Report) -> Contents:
    """Makes a table of flat records, each of which comes with its place in the file."""
    rows = []
    size = 0
    headers: dict[str, str] = {}
    for place, record in records:
        size += unpacked_size(record.values())
        check_size(where, size)
        names = {column_name(key): key for key in record}
        if len(names) < len(record):
            report(place, "a field stands twice; keep one")
        headers |= names
        rows.append(Row(place, {name: record[key] for name, key in names.items()}))
    return Contents(where, headers, rows)


class Table:
    """A file, or a sheet of one, that can be read as rows."""

    def __init__(self, path: Path, reading: Reading | None = None, sheet: str = "") -> None:
        self.path = path
        self.files = [path]  # all that it is read from
        self.reading = reading or Reading()
        self.sheet = sheet
        self.separator = ""  # between the cells of a text file, once it has been read
        self.notes: list[str] = []

    def __str__(self) -> str:
        return f"{self.path}#{self.sheet}" if self.sheet else str(self.path)

    def text(self) -> str:
        check_size(self.path, self.path.stat().st_size)
        return read_text(self.path, self.reading.encoding, self.notes)

    def head(self) -> str:
        """Returns the start of the text. A file that only lies beside the dataset is not refused for its encoding."""
        with self.path.open("rb") as file:
            content = file.read(HEAD_BYTES)
        return content.decode(encoding_of(content, self.reading.encoding), "replace").lstrip("\ufeff")

    def names(self, wanted: Iterable[str]) -> set[str]:
        """Returns those of the wanted columns that it has."""
        raise NotImplementedError

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        """Reads all its rows. The header is the row with most of the `wanted` columns."""
        raise NotImplementedError


class GridTable(Table):
    """Rows of cells under a header, which may have a title above it."""

    def heads(self) -> dict[str, Grid]:
        """Returns the first rows, for each way to read the file."""
        raise NotImplementedError

    def grid(self, way: str, header: int) -> Grid:
        raise NotImplementedError

    @cached_property
    def _filled_heads(self) -> dict[str, dict[int, list[Any]]]:
        """The first rows that are not empty, by their positions, for each way to read the file."""
        heads = {way: enumerate(cells for _, cells in islice(grid, HEAD_ROWS)) for way, grid in self.heads().items()}
        return {way: {n: cells for n, cells in rows if not all(map(is_blank, cells))} for way, rows in heads.items()}

    @cached_property
    def _evenest_way(self) -> str:
        """The separator that gives most rows one width, for a table whose header is no help."""

        def evenness(way: str) -> tuple[int, bool, int, bool]:
            widths = Counter(len(cells) for cells in self._filled_heads[way].values() if len(cells) > 1)
            width, count = widths.most_common(1)[0] if widths else (0, 0)
            return count, way == "\t" and count > 0, width, way != "," and count > 0

        return max(self._filled_heads, key=evenness)

    @property
    def first_rows(self) -> list[list[Any]]:
        return list(self._filled_heads[self._evenest_way].values())

    @property
    def starts_with_data(self) -> bool:
        """Whether a cell of the first row is like those below it: a number among numbers, or a value that recurs."""
        first, *others = self.first_rows or [[]]
        for position, cell in enumerate(first):
            below = [row[position] for row in others if position < len(row) and row != first]
            is_alike = any(parses(kind, cell) and mostly(partial(parses, kind), below) for kind in (binary, number))
            is_an_emotion = all(str(value).lower() in EMOTIONS for value in (cell, *below[:1]))
            if not is_blank(cell) and (cell in below or is_alike or is_an_emotion):
                return True
        return False

    def _header(self, wanted: set[str]) -> tuple[str, int, set[str]]:
        """Returns the way to read the file, the header's position, and its names."""
        words = {name for name in wanted if not name.isdecimal()}
        candidates = [
            (way, position, set(map(column_name, cells)))
            for way in sorted(self._filled_heads, key=lambda way: way != self._evenest_way)
            for position, cells in self._filled_heads[way].items()
        ]
        return max(candidates, key=lambda found: len(found[2] & words), default=(self._evenest_way, 0, set()))

    def _has_header(self, wanted: set[str]) -> bool | None:
        """Returns None where columns are named by position, and the first row could be a header or a sample."""
        first = [column_name(cell) for cell in (self.first_rows or [[]])[0]]
        if TEXT_SOURCE in first:
            return True
        if self.reading.header != "auto":
            return self.reading.header
        if not any(header.isdecimal() for header in self.reading.mapped.values()):
            return True
        numbered = [name for name in first if name]
        is_of_pandas = numbered == [str(position) for position in range(len(numbered))]
        wanted = wanted | known_names("", {})
        known = {name for name in self._header(wanted)[2] & wanted if not name.isdecimal()}
        if is_of_pandas or len(known - EMOTIONS) > 1:
            return True
        if self.starts_with_data:
            return False
        return True if known & set(first) else None

    def names(self, wanted: Iterable[str]) -> set[str]:
        wanted = set(wanted)
        positions = {str(position) for position, _ in enumerate((self.first_rows or [[]])[0], 1)}
        return ((self._header(wanted)[2] if self._has_header(wanted) else set()) | positions) & wanted

    def _header_and_lines(self, wanted: set[str]) -> tuple[int, list[Any], Grid]:
        """Returns the header's row number, its cells and the rows below it. Without one, columns are numbered."""
        has_header = self._has_header(wanted)
        if has_header is None:
            raise DeadpanError(
                f"{self}: its first row could be a header or a sample. Say which with --header true or --header false."
            )
        self.separator, position, _ = self._header(wanted) if has_header else (self._evenest_way, 0, None)
        lines = islice(self.grid(self.separator, position), position, None)
        if has_header:
            return *next(lines, (1, [])), lines
        if self.reading.header == "auto":
            self.notes.append(
                f"The first row of {self.path.name} is read as a sample. If it is not, give --header true."
            )
        width = Counter(map(len, self.first_rows)).most_common(1)[0][0] if self.first_rows else 0
        return 1, [str(position + 1) for position in range(width)], lines

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        wanted = set(wanted)
        header_number, header, lines = self._header_and_lines(wanted)
        names = [column_name(cell) for cell in header]
        at_header = f"{self}, row {header_number}"
        if set(names) & wanted:
            for name in sorted(name for name, count in Counter(names).items() if name and count > 1):
                report(at_header, f"the column `{name}` stands twice; keep one")
        rows = []
        size = 0
        for row_number, cells in lines:
            where = f"{self}, row {row_number}"
            if all(map(is_blank, cells)) or cells == header:
                continue
            if not all(map(is_blank, cells[len(names) :])):
                report(where, f"{len(cells)} cells under {len(names)} headers; put quotes around text with separators")
                continue
            rows.append(Row(where, dict.fromkeys(names) | dict(zip(names, cells, strict=False))))
            size += unpacked_size(rows[-1].cells.values())
            check_size(self.path, size)
        written = ["" if cell is None else " ".join(str(cell).split()) for cell in header]
        return Contents(at_header, dict(zip(names, written, strict=True)), rows, written)


DELIMITERS = ",;\t|"


def _lines(text: str) -> str:
    csv.field_size_limit(2**31 - 1)  # the whole file has a limit
    return re.sub(r"\r*\n|\r", "\n", text)


def _reader(text: str, delimiter: str, strict: bool) -> Grid:
    # Padding after a closing quote would fail the strict reader, which is what finds a quote left open.
    text = re.sub(rf'(?<=[^"{delimiter}\n]") +(?=[{delimiter}\n])', "", text)
    return enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1)


def _unquoted(text: str, header: int) -> list[list[str]] | None:
    """Returns the rows of a TSV that was written without quoting, if every line has its header's cells."""
    rows = [line.split("\t") for line in text.split("\n")]
    widths = {len(row) for row in rows[header:] if any(map(str.strip, row))}
    return rows if len(widths) == 1 and widths != {1} else None


class CsvTable(GridTable):
    def heads(self) -> dict[str, Grid]:
        head = _lines(self.head())
        return {delimiter: _reader(head, delimiter, strict=False) for delimiter in DELIMITERS}

    def grid(self, way: str, header: int) -> Grid:
        """Reads the rows. Between tabs, a quote that does not close within its line is part of the text."""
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
