"""Tables with a whole dialogue in each row: as lists in the cells, or as lines of files that run in parallel."""

import ast
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.read_options import Reading
from pipeline.datasets.tables.column_names import names_for
from pipeline.datasets.tables.nesting import TURN_LISTS, Record, Unnester
from pipeline.datasets.tables.table import Contents, CsvTable, Report, Row, Table, contents_of, is_blank
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name

END_OF_UTTERANCE = "__eou__"  # between the turns of DailyDialog and of the corpora that copy its layout
SEPARATORS = (END_OF_UTTERANCE, "|||", "</s>", "[SEP]", "<EOS>", "<eos>", "<EOU>", "<eou>", "\t")
_VALUE = re.compile(r"[^\s,;|]+")


def _written_list(cell: Any) -> list[Any] | None:
    """Parses a list as JSON, Python or NumPy writes it. Returns None for any other cell."""
    if isinstance(cell, str) and (tuple_ := re.fullmatch(r"\((['\"\d].*,.*)\)", cell.strip(), re.DOTALL)):
        cell = f"[{tuple_[1]}]"
    if not isinstance(cell, str) or not re.fullmatch(r"\s*\[.*\]\s*", cell, re.DOTALL):
        return None
    if not re.match(r"\s*\[\s*\{", cell):
        return cells.listed(cell) if cells.parses(cells.listed, cell) else None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
            return list(parse(re.sub(r"\}\s+\{", "}, {", cell.strip())))  # NumPy writes no commas
    return None


def _holds_turns(cell: Any) -> bool:
    """Whether a cell is a list of texts or of records, or starts like one."""
    is_begun = isinstance(cell, str) and bool(re.match(r"""\s*\[\s*(\{\s*)?["']""", cell))
    return is_begun or any(isinstance(turn, str | dict) for turn in _written_list(cell) or ())


def _split_at(separator: str, cell: Any) -> list[str]:
    return [piece.strip() for piece in str(cell).strip(" ").removesuffix(separator).split(separator)]


def _with_lists(row: Row, text: str, separator: str | None) -> dict[str, Any]:
    """Returns the row's cells, in which those with a value for each turn have become lists."""
    parsed = {name: _written_list(cell) or cell for name, cell in row.cells.items()}
    if not separator or is_blank(row.cells[text]):
        return parsed
    for name, cell in parsed.items():
        if isinstance(cell, str) and (name == text or separator in cell):
            parsed[name] = _split_at(separator, cell)
    for name, cell in parsed.items():
        if isinstance(cell, str) and len(pieces := _VALUE.findall(cell)) > 1:
            are_codes = all(cells.parses(cells.number, piece) or piece.lower() in cells.EMOTIONS for piece in pieces)
            parsed[name] = pieces if are_codes else cell
    return parsed


def _turn_records(
    contents: Contents, text: str, separator: str | None, unnester: Unnester, report: Report
) -> Iterator[tuple[str, Record]]:
    parsed = [_with_lists(row, text, separator) for row in contents.rows]

    def length(record: Record, name: str) -> int | None:
        return len(record[name]) if isinstance(record[name], list) else None

    several = [record for record in parsed if (length(record, text) or 0) > 1]
    parallel = [
        name
        for name in contents.headers
        if 2 * sum(length(record, name) == length(record, text) for record in several) >= len(several) > 0
    ]
    for row, record in zip(contents.rows, parsed, strict=True):
        if record[text] == "[]":
            continue
        if not isinstance(record[text], list) and _holds_turns(record[text]):
            report(row.where, f"the list under `{text}` is broken; close its quotes and its brackets")
            continue
        record |= {name: [record[name]] for name in parallel if length(record, name) is None}
        if uneven := [name for name in parallel if length(record, name) != length(record, text)]:
            counts = f"{length(record, text)} turns, and {length(record, uneven[0])} values under `{uneven[0]}`"
            report(row.where, f"it has {counts}; give one for each turn")
            continue
        yield from unnester.placed_rows(row.where, {contents.headers[name]: cell for name, cell in record.items()})


def _shown_separator(contents: Contents, text: str) -> str | None:
    """Finds a mark that divides each text into as many turns as another column has values in that row."""
    texts = [str(row.cells.get(text)) for row in contents.rows]
    for mark in SEPARATORS:
        if any(mark in cell for cell in texts):
            turns = [len(_split_at(mark, cell)) for cell in texts]
            others = (
                [len(_VALUE.findall(str(row.cells.get(name)).replace(mark, " "))) for row in contents.rows]
                for name in contents.headers
                if name != text
            )
            if mark == END_OF_UTTERANCE or (max(turns) > 1 and turns in others):
                return mark
    return None


def with_a_row_per_turn(contents: Contents, reading: Reading, task: str, report: Report, notes: list[str]) -> Contents:
    """Opens the dialogues that a table's cells hold. A table whose text is no list is returned as it is."""
    text_names = names_for("text", reading.mapped)
    candidates = [name for name in contents.headers if name in text_names]
    candidates = candidates or [name for name in contents.headers if name in TURN_LISTS]
    if not candidates:
        return contents
    text = "text" if "text" in candidates else candidates[0]
    column = [row.cells.get(text) for row in contents.rows if not row.is_empty(text)]
    separator = reading.turn_separator or _shown_separator(contents, text)
    if separator and (contexts := names_for("context", reading.mapped) & contents.headers.keys()):
        for row in contents.rows:
            row.cells.update({name: _split_at(separator, row.cells[name] or "") for name in contexts})
            row.cells[text] = " ".join(_split_at(separator, row.cells[text] or ""))
        return contents
    if not separator and not cells.mostly(_holds_turns, column):
        return contents
    header = contents.headers[text]
    pieces = [piece for cell in column for piece in _written_list(cell) or ()]
    are_words = bool(pieces) and all(isinstance(piece, str) and " " not in piece.strip() for piece in pieces)
    if not separator and text not in TURN_LISTS and are_words:
        for row in contents.rows:
            row.cells[text] = " ".join(_written_list(row.cells[text]) or [row.cells[text] or ""])
        notes.append(f"The cells of `{header}` are lists of words, which are joined.")
        return contents
    notes.append(f"Each cell of `{header}` holds a dialogue, and is read turn by turn.")
    records = _turn_records(contents, text, separator, Unnester(reading.mapped, task), report)
    return contents_of(contents.where, records, report)


class ParallelFiles(Table):
    """Text files without a header, whose first lines are one row, their second lines the next, and so on."""

    def __init__(self, columns: dict[str, Path], reading: Reading) -> None:
        self.columns = columns
        text = next((name for name in columns if name in names_for("text", reading.mapped)), next(iter(columns)))
        super().__init__(columns[text], reading)
        self.files = list(columns.values())

    def names(self, wanted: Iterable[str]) -> set[str]:
        return self.columns.keys() & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        lines = {}
        for name, path in self.columns.items():
            file = Table(path, self.reading)
            lines[name] = re.split(r"\r*\n|\r", file.text().rstrip())
            self.notes += file.notes
        if len(set(map(len, lines.values()))) > 1:
            counts = ", ".join(f"{self.columns[name].name} has {len(lines[name])}" for name in lines)
            raise DeadpanError(f"the files in {self.path.parent} differ in their lines: {counts}. Make them agree.")
        records = (
            (f"{self.path}, line {number}", dict(zip(lines, row, strict=True)))
            for number, row in enumerate(zip(*lines.values(), strict=True), 1)
            if not all(map(is_blank, row))
        )
        return contents_of(str(self.path), records, report)


def join_parallel_files(tables: list[Table], known: set[str], reading: Reading) -> list[Table]:
    """Joins the text files of each split that have no header. A column is named by what sets its file's name apart."""
    by_split: dict[object, list[Table]] = defaultdict(list)
    has_positions = any(header.isdecimal() for header in reading.mapped.values())
    for table in tables:
        is_plain = isinstance(table, CsvTable) and table.path.suffix.lower() not in (".csv", ".tsv")
        if is_plain and not has_positions and len(table.names(known)) < 2:
            by_split[table.path.parent, cells.split_named_in(table.path.name)].append(table)
    for group in (group for group in by_split.values() if len(group) > 1):
        words = [column_name(table.path.name).split("_") for table in group]
        common = set.intersection(*map(set, words)) | {"txt"}
        names = ["_".join(word for word in each if word not in common) or "text" for each in words]
        if len(set(names)) == len(names):
            joined = ParallelFiles({name: table.path for name, table in zip(names, group, strict=True)}, reading)
            tables = [joined if table is group[0] else table for table in tables if table not in group[1:]]
    return tables
