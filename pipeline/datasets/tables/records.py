"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.tables import label_studio
from pipeline.datasets.tables.nesting import TURN_LISTS, Record, Unnester, dialogues_at
from pipeline.datasets.tables.table import Contents, Report, Table, contents_of
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import column_name


class _Object(dict[str, Any]):
    """A JSON object that keeps its pairs, so that a repeated key is seen."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _has_repeats(value: Any) -> bool:
    if isinstance(value, _Object) and len(value.pairs) > len(value):
        return True
    members = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list) and any(map(_has_repeats, members))


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(record, dict) for record in value)


def _from_columns(content: _Object) -> list[Record] | None:
    """Reads a table that is stored column by column, as pandas does by default. Returns None for any other."""
    columns = list(content.values())
    if not all(isinstance(column, list | dict) and len(column) == len(columns[0]) > 0 for column in columns):
        return None
    if all(isinstance(column, dict) and all(key.isdigit() for key in column) for column in columns):
        columns = [[column.get(key) for key in columns[0]] for column in columns]
    if not all(isinstance(column, list) for column in columns) or all(map(_is_records, columns)):
        return None
    return [dict(zip(content, row, strict=True)) for row in zip(*columns, strict=True)]


def _as_records(content: _Object) -> list[Any] | None:
    """Returns the records of an object, or None if it holds them by their ids."""
    if len(content) > 1 and all(cells.parses(cells.split, name) for name in content):
        if all(map(_is_records, content.values())):
            return [{"split": name, **record} for name, records in content.items() for record in records]
        return [{"split": name, "samples": records} for name, records in content.items()]
    lists = [name for name, value in content.items() if isinstance(value, list)]
    if len(content) == 1 and lists and column_name(lists[0]) not in TURN_LISTS:
        return content[lists[0]]
    if (records := _from_columns(content)) is not None:
        return records
    is_by_id = all(isinstance(value, dict) for value in content.values()) or (len(content) == len(lists) > 1)
    has_records = any(content[name] and _is_records(content[name]) for name in lists)
    return [content] if has_records and not is_by_id else None


class JsonTable(Table):
    """A list of records, an object of records by id, one record a line, or what `_as_records` takes."""

    def _parse(self, text: str, first_line: int) -> Any:
        try:
            return json.loads(text, object_pairs_hook=_Object, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            raise DeadpanError(
                f"{self.path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). Correct it."
            ) from error

    def _records(self, report: Report) -> Iterator[tuple[str, str | None, Any]]:
        """Yields each record with its place, and with the id that it is filed under."""
        text = self.text()
        if self.path.suffix.lower() != ".json" or re.match(r"\s*\{.*\}\s*[\r\n]\s*\{", text):
            for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
                if line.strip():
                    where = f"{self.path}, line {number}"
                    record = self._parse(line, number)
                    found = dialogues_at(self.reading.turns, record, where) if self.reading.turns else [record]
                    yield from ((where, None, each) for each in found)
            return
        content = self._parse(text, 1)
        if self.reading.turns:
            content = dialogues_at(self.reading.turns, content, str(self.path))
        if isinstance(content, _Object) and (records := _as_records(content)) is not None:
            content = records
        if isinstance(content, _Object):
            yield from ((f"{self.path}, entry {id_!r}", id_, record) for id_, record in content.pairs)
        elif isinstance(content, list):
            yield from ((f"{self.path}, entry {number}", None, record) for number, record in enumerate(content, 1))
        else:
            report(str(self.path), "it is not a table; write a list of records")

    def _flat_records(self, report: Report) -> Iterator[tuple[str, Record]]:
        unnester = Unnester(self.reading.mapped)
        for where, id_, record in self._records(report):
            if isinstance(record, list) and unnester.holds_lines(record):
                record = {"turns": record}
            if not isinstance(record, dict):
                report(where, 'it is not a record; write {"name": value, ...}')
                continue
            if _has_repeats(record):
                report(where, "a field stands twice; keep one")
            if id_ is not None and "id" not in map(column_name, record):
                record = {"id": id_, **record}
            if label_studio.is_task(record):
                yield from ((where, row) for row in label_studio.task_rows(record))
            elif "annotation_id" in record:  # its short export, whose lists are no turns
                yield where, record
            else:
                yield from unnester.placed_rows(where, record)

    @cached_property
    def _keys(self) -> set[str]:
        """The keys at the start of the text, so that a file with a syntax error is still recognised."""
        head = self.head()
        controls = re.findall(r'"from_name"\s*:\s*"([^"]{1,40})"', head)  # Label Studio's
        keys = set(map(column_name, [*re.findall(r'"([^"]{1,40})"\s*:', head), *controls]))
        keys |= {column_name(path) for path in self.reading.mapped.values() if column_name(path.split(".")[-1]) in keys}
        return keys | {"text"} if keys & TURN_LISTS else keys

    def names(self, wanted: Iterable[str]) -> set[str]:
        return self._keys & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        try:
            return contents_of(str(self.path), self._flat_records(report), report)
        except RecursionError as error:
            raise DeadpanError(f"{self.path} is nested too deeply to be a table. Write a list of records.") from error
