"""CSV, Excel, JSON and JSON Lines tables, as people save them."""

from pathlib import Path

from pipeline.datasets.tables.delimited import CsvTable
from pipeline.datasets.tables.records import JsonTable
from pipeline.datasets.tables.table import Table
from pipeline.datasets.tables.workbook import sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")


def open_tables(path: Path, encoding: str = "auto") -> list[Table]:
    """One, or one for each sheet. Only their first rows are read before `rows` is called."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return sheets(path)
    return [JsonTable(path, encoding) if "json" in suffix else CsvTable(path, encoding)]
