"""Tables as people and their tools save them."""

from pathlib import Path

from pipeline.datasets.read_options import Reading
from pipeline.datasets.tables.parquet_table import ParquetTable
from pipeline.datasets.tables.records import JsonTable
from pipeline.datasets.tables.table import CsvTable, Table
from pipeline.datasets.tables.tiers import TIER_SUFFIXES, TierTable, is_tier_export
from pipeline.datasets.tables.workbook import sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet", *TIER_SUFFIXES)


def open_tables(path: Path, reading: Reading | None = None) -> list[Table]:
    """Returns a file's table, or one for each sheet. Only their first rows are read before `contents` is called."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return sheets(path, reading)
    if suffix == ".parquet":
        return [ParquetTable(path, reading)]
    if "json" in suffix:
        return [JsonTable(path, reading)]
    table = CsvTable(path, reading)
    if suffix in TIER_SUFFIXES or is_tier_export(table):
        return [TierTable(path, reading)]
    return [table]
