"""Tables as people and their tools save them."""

from pathlib import Path

from pipeline.datasets.tables.parquet_table import ParquetTable
from pipeline.datasets.tables.records import JsonTable
from pipeline.datasets.tables.table import CsvTable, Table
from pipeline.datasets.tables.tiers import TIER_SUFFIXES, TierTable, is_tier_export
from pipeline.datasets.tables.workbook import sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet", *TIER_SUFFIXES)


def open_tables(path: Path, encoding: str = "auto", text_column: str = "") -> list[Table]:
    """One, or one for each sheet. Only their first rows are read before `contents` is called."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return sheets(path)
    if suffix == ".parquet":
        return [ParquetTable(path, text_column=text_column)]
    if "json" in suffix:
        return [JsonTable(path, encoding, text_column=text_column)]
    table = CsvTable(path, encoding)
    if suffix in TIER_SUFFIXES or is_tier_export(table):
        return [TierTable(path, encoding, text_column=text_column)]
    return [table]
