"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pipeline.datasets.tables.table import Contents, Report, Row, Table
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.manifest import column_name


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
        text = self.text()
        if self.path.suffix.lower() != ".json" or re.match(r"\s*\{.*\}\s*[\r\n]\s*\{", text):
            for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
                if line.strip():
                    yield f"{self.path}, line {number}", self._parse(line, number)
            return
        content = self._parse(text, 1)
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

    @cached_property
    def _keys(self) -> set[str]:
        """Those at the start of the text, so that a file with a syntax error is still recognised."""
        return set(map(column_name, re.findall(r'"([^"]{1,40})"\s*:', self.head())))

    def names(self, wanted: Iterable[str]) -> set[str]:
        return self._keys & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        rows, headers = [], dict[str, str]()
        for where, record in self._records(report):
            if not isinstance(record, _Object):
                report(where, 'it is not a record; write {"name": value, ...}')
                continue
            names = {column_name(key): key for key, _ in record}
            if len(names) < len(record):
                report(where, "a field stands twice; keep one")
            headers |= names
            values = ((key, dict(value) if isinstance(value, _Object) else value) for key, value in record)
            rows.append(Row(where, {column_name(key): value for key, value in values}))
        return Contents(str(self.path), headers, rows)
