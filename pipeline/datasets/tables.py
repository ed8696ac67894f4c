"""CSV, Excel, JSON and JSON Lines tables, as people save them."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.datasets.characters import decode
from pipeline.datasets.file_limits import MAX_TABLE_BYTES
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.manifest import column_name

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")
DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 30

Report = Callable[[str, str], None]  # where, cause
Grid = Iterator[tuple[int, list[Any]]]  # row number, cells


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise DeadpanError(f"{path} holds {size >> 20} MB, over the limit of {MAX_TABLE_BYTES >> 20} MB. Split it.")


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, Any]

    def is_empty(self, column: str) -> bool:
        return _is_blank(self.cells.get(column))


Contents = tuple[str, list[str], list[Row]]  # where the header is, its names, the rows


class Table:
    def __init__(self, path: Path) -> None:
        _check_size(path, path.stat().st_size)
        self.path = path

    @cached_property
    def text(self) -> str:
        return decode(self.path.read_bytes())

    def count_columns(self, columns: Iterable[str]) -> int:
        raise NotImplementedError

    def rows(self, required: list[str], aliases: dict[str, str], report: Report) -> Contents:
        """With normalised column names. `required` finds the header; `aliases` maps other spellings to names."""
        raise NotImplementedError

    def _names(self, header: Iterable[Any], aliases: dict[str, str]) -> list[str]:
        names = [column_name(cell) for cell in header]
        return [aliases[name] if name in aliases and aliases[name] not in names else name for name in names]


class GridTable(Table):
    """Rows of cells under a header, which may have a title above it."""

    def grids(self) -> list[Callable[[], Grid]]:
        """The ways to read the file: one per delimiter or sheet."""
        raise NotImplementedError

    def _header(self, columns: Iterable[str]) -> tuple[int, Callable[[], Grid], int]:
        """How many of the columns the best header has, its grid, and its position there."""
        wanted, grids = set(columns), self.grids()
        best = (0, grids[0], 0)
        for grid in grids:
            try:
                for position, (_, cells) in enumerate(islice(grid(), HEADER_SEARCH_ROWS)):
                    if (count := len(wanted & set(map(column_name, cells)))) > best[0]:
                        best = (count, grid, position)
            except DeadpanError:  # under a wrong delimiter, quotes do not pair up
                continue
        return best

    def count_columns(self, columns: Iterable[str]) -> int:
        return self._header(columns)[0]

    def rows(self, required: list[str], aliases: dict[str, str], report: Report) -> Contents:
        _, grid, position = self._header([*required, *aliases])
        lines = islice(grid(), position, None)
        number, header = next(lines, (1, []))
        names = self._names(header, aliases)
        at_header = f"{self.path}, row {number}"
        for name in sorted({name for name in names if name and names.count(name) > 1}):
            report(at_header, f"the column `{name}` stands twice; keep one")
        rows = []
        for number, cells in lines:
            where = f"{self.path}, row {number}"
            if all(map(_is_blank, cells)) or cells == header:
                continue
            if not all(map(_is_blank, cells[len(names) :])):
                report(where, f"{len(cells)} cells under {len(names)} headers; put quotes around text with separators")
            else:
                rows.append(Row(where, dict.fromkeys(names) | dict(zip(names, cells, strict=False))))
        return at_header, names, rows


class CsvTable(GridTable):
    def grid(self, delimiter: str) -> Grid:
        csv.field_size_limit(MAX_TABLE_BYTES)
        text = re.sub(r"\r*\n|\r", "\n", self.text)
        # Padding after a closing quote would fail the strict reader, which is what finds a quote left open.
        text = re.sub(rf'(?<=[^"{delimiter}\n]") +(?=[{delimiter}\n])', "", text)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except csv.Error as error:
            raise DeadpanError(
                f"{self.path}, row {number + 1}: its quotes do not pair up ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from error

    def grids(self) -> list[Callable[[], Grid]]:
        return [partial(self.grid, delimiter) for delimiter in DELIMITERS]


class ExcelTable(GridTable):
    @cached_property
    def _sheets(self) -> list[list[list[Any]]]:
        import openpyxl

        try:
            with zipfile.ZipFile(self.path) as archive:
                _check_size(self.path, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(self.path, read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly
            sheets = [[list(cells) for cells in sheet.values] for sheet in book.worksheets]
            book.close()
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
            raise DeadpanError(f"{self.path} is not a readable workbook ({error}). Save it again as .xlsx.") from error
        return sheets

    def grids(self) -> list[Callable[[], Grid]]:
        return [partial(enumerate, sheet, 1) for sheet in self._sheets]


class _Object(list[tuple[str, Any]]):
    """A JSON object as its pairs, so that a repeated key is seen."""


class JsonTable(Table):
    """A list of records, an object of records by id, or one record a line."""

    def _parse(self, text: str, first_line: int) -> Any:
        try:
            return json.loads(text, object_pairs_hook=_Object, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            raise DeadpanError(
                f"{self.path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). Correct it."
            ) from error
        except RecursionError as error:
            raise DeadpanError(f"{self.path} is nested too deeply to be a table. Write a list of records.") from error

    def _records(self, report: Report) -> Iterator[tuple[str, Any]]:
        if self.path.suffix.lower() != ".json" or re.match(r"\s*\{.*\}\s*[\r\n]\s*\{", self.text):
            for number, line in enumerate(re.split(r"\r\n|\r|\n", self.text), 1):
                if line.strip():
                    yield f"{self.path}, line {number}", self._parse(line, number)
            return
        content = self._parse(self.text, 1)
        if isinstance(content, _Object) and len(content) == 1 and type(content[0][1]) is list:
            content = content[0][1]  # {"data": [...]}
        if isinstance(content, _Object):
            for id_, record in content:
                keyed = isinstance(record, _Object) and "id" not in (column_name(name) for name, _ in record)
                yield f"{self.path}, entry {id_!r}", _Object([("id", id_), *record]) if keyed else record
        elif isinstance(content, list):
            yield from ((f"{self.path}, entry {number}", record) for number, record in enumerate(content, 1))
        else:
            report(str(self.path), "it is not a table; write a list of records")

    def count_columns(self, columns: Iterable[str]) -> int:
        """By the keys at the start of the text, so that a file with a syntax error is still recognised."""
        return len(set(columns) & set(map(column_name, re.findall(r'"([^"]{1,40})"\s*:', self.text[:100_000]))))

    def rows(self, required: list[str], aliases: dict[str, str], report: Report) -> Contents:
        rows = []
        for where, record in self._records(report):
            if not isinstance(record, _Object):
                report(where, 'it is not a record; write {"name": value, ...}')
                continue
            names = self._names((name for name, _ in record), aliases)
            if len(set(names)) < len(names):
                report(where, "a field stands twice; keep one")
            values = (dict(value) if isinstance(value, _Object) else value for _, value in record)
            rows.append(Row(where, dict(zip(names, values, strict=True))))
        return str(self.path), list(dict.fromkeys(name for row in rows for name in row.cells)), rows


def open_table(path: Path) -> Table:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return ExcelTable(path)
    return JsonTable(path) if "json" in suffix else CsvTable(path)
