"""Parquet files, as pandas and the Hugging Face hub write them."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.datasets.tables.nesting import TURN_LISTS, Record, Unnester, dialogues_at
from pipeline.datasets.tables.table import MAX_TABLE_BYTES, Contents, Report, Table, check_size, contents_of
from pipeline.messages.errors import explained
from pipeline.schema.sample import column_name

_SHARD = re.compile(r"(.*)-\d+-of-(\d+)(-[0-9a-f]+)?")
BATCH_ROWS = 1 << 20


def _is_embedded_media(field: pa.Field) -> bool:
    return pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type) or field.name == "array"


def _columns(schema: pa.Schema) -> dict[str, pa.Field]:
    """Lists a struct's fields one by one, so that an embedded clip's name can be read without its content."""
    columns: dict[str, pa.Field] = {}
    for field in schema:
        if pa.types.is_struct(field.type):
            columns |= {f"{field.name}.{child.name}": child for child in field.type}
        else:
            columns[field.name] = field
    return columns


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Returns each column's class names. The hub stores a class as its number, and the names in the metadata."""
    found = {}
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for column, feature in about.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if inner.get("_type") == "ClassLabel":
            found[column] = inner["names"]
    return found


def _cell(value: Any, names: list[str]) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    if names and isinstance(value, list):
        return [_cell(member, names) for member in value]
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value


def _unpacked_bytes(array: pa.Array) -> int:
    """Counts the bytes that an array takes once each entry of a dictionary is written out wherever it stands."""
    if isinstance(array, pa.DictionaryArray) and not pa.types.is_primitive(array.dictionary.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_bytes, array.flatten()))
    return _unpacked_bytes(array.values) if hasattr(array, "values") else int(array.nbytes)


def _batches(path: Path, metadata: pq.FileMetaData, columns: list[str]) -> list[pa.RecordBatch]:
    """Reads these columns, and refuses a file that is too large before it is unpacked.

    A few bytes can stand for one long text a million times. So texts stay in their dictionaries until they are
    measured, and those that are stored as differences are read a few at a time.
    """
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [(group.column(n), metadata.schema.column(n)) for group in groups for n in range(group.num_columns)]
    prefixes = tuple(f"{name}." for name in columns)
    chunks = [(chunk, column) for chunk, column in chunks if f"{column.path}.".startswith(prefixes)]
    check_size(path, sum(max(c.total_uncompressed_size, c.num_values * max(8, col.length)) for c, col in chunks))
    texts = [chunk for chunk, column in chunks if column.physical_type == "BYTE_ARRAY"]
    differences = [chunk for chunk in texts if any(name.startswith("DELTA") for name in chunk.encodings)]
    in_dictionaries = {chunk.path_in_schema for chunk in texts} - {chunk.path_in_schema for chunk in differences}
    longest = max((chunk.total_uncompressed_size for chunk in differences), default=1)
    batches = []
    size = 0
    with pq.ParquetFile(path, read_dictionary=sorted(in_dictionaries)) as file:
        for group in range(metadata.num_row_groups):  # pyarrow cannot join the dictionaries of nested texts
            for batch in file.iter_batches(min(BATCH_ROWS, MAX_TABLE_BYTES // longest), [group], columns):
                size += sum(map(_unpacked_bytes, batch.columns))
                check_size(path, size)
                batches.append(batch)
    return batches


class ParquetTable(Table):
    """One file, or the shards of one split."""

    @cached_property
    def _names(self) -> set[str]:
        with suppress(OSError, pa.ArrowException):  # the cause is given when it is read
            names = {
                column_name(part) for column in pq.ParquetFile(self.path).schema for part in column.path.split(".")
            }
            return names | {"text"} if names & TURN_LISTS else names
        return set()

    def names(self, wanted: Iterable[str]) -> set[str]:
        return self._names & set(wanted)

    def _read(self, path: Path) -> list[Record]:
        with (
            explained(f"{path} is not a readable Parquet file", "Fetch or save it again."),
            pq.ParquetFile(path) as file,
        ):
            columns = _columns(file.schema_arrow)
            readable = [name for name, field in columns.items() if not _is_embedded_media(field)]
            if embedded := [name for name in columns if name not in readable]:
                self.notes.append(
                    f"The content of `{embedded[0]}` in {path.name} is not read. To use its clips, save them as "
                    "files in the dataset's folder (docs/tables.md)."
                )
            class_names = _class_names(file.schema_arrow)
            records = (record for batch in _batches(path, file.metadata, readable) for record in batch.to_pylist())
            return [{key: _cell(value, class_names.get(key, [])) for key, value in r.items()} for r in records]

    def _flat_records(self) -> Iterator[tuple[str, Record]]:
        unnester = Unnester(self.reading.mapped)
        for path in self.files:
            for number, record in enumerate(self._read(path), 1):
                where = f"{path}, row {number}"
                for part in dialogues_at(self.reading.turns, record, where) if self.reading.turns else [record]:
                    yield from unnester.placed_rows(where, part)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        shard = _SHARD.fullmatch(self.path.stem)
        if shard and int(shard[2]) != len(self.files):
            self.notes.append(f"Only {len(self.files)} of the {int(shard[2])} shards of {shard[1]} are read.")
        return contents_of(str(self.path), self._flat_records(), report)


def join_shards(tables: list[Table]) -> list[Table]:
    """Makes one table of `train-00000-of-00002.parquet` and `train-00001-of-00002.parquet`."""
    joined: dict[object, Table] = {}
    for table in tables:
        shard = isinstance(table, ParquetTable) and _SHARD.fullmatch(table.path.stem)
        first = joined.setdefault((table.path.parent, shard[1], shard[2]) if shard else table, table)
        if first is not table:
            first.files.append(table.path)
    return list(joined.values())
