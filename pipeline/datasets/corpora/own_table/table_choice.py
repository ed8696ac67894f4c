"""Which of a folder's tables and sheets are the dataset."""

from pathlib import Path

from pipeline.datasets import cells
from pipeline.datasets.read_options import SPLITS
from pipeline.datasets.source import Source
from pipeline.datasets.tables.class_folders import ClassFolders
from pipeline.datasets.tables.column_names import (
    SYNONYMS,
    is_of_elan,
    known_names,
    label_names,
    likely_names,
    names_for,
)
from pipeline.datasets.tables.table import HEAD_BYTES, Table
from pipeline.datasets.tables.tiers import TIER_SUFFIXES, TierTable


def _rank(source: Source, table: Table) -> tuple[int, bool]:
    """Says how much a table looks like a dataset, and whether its text has a plain name."""
    mapped = source.reading.mapped
    names = table.names(known_names(source.task, mapped))
    is_complete = names & names_for("text", mapped) and names & label_names(source.task, mapped)
    return 2 if is_complete else int(len(names) >= 2), bool(names & {"text", SYNONYMS["text"]})


def has_dataset(source: Source) -> bool:
    return any(_rank(source, table)[0] == 2 for table in source.tables(at_least=0))


def split_of(source: Source, table: Table) -> str | None:
    """Returns the split that its sheet, its file or its folder is named after."""
    names = (table.sheet, table.path.stem, str(table.path.parent.relative_to(source.folder)))
    return next(filter(None, (cells.split_named_in(name, source.reading.split_names) for name in names)), None)


def _has_tabs(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\t" in file.read(HEAD_BYTES)


def _annotation_files(source: Source) -> list[Table]:
    """Returns the files of ELAN and Praat, or where there are none, ELAN's exports."""
    paths = source.annotations(*TIER_SUFFIXES)
    if paths:
        by_recording = {path.with_suffix(""): path for path in sorted(paths, key=lambda p: p.suffix.lower() == ".eaf")}
        return [table for path in sorted(by_recording.values()) for table in source.open(path)]
    paths = [*source.annotations(".tsv", ".csv"), *filter(_has_tabs, source.annotations(".txt"))]
    tables = [table for path in paths for table in source.open(path)]
    return [t for t in tables if isinstance(t, TierTable) or any(map(is_of_elan, t.names(likely_names("start"))))]


def without_a_table(source: Source) -> list[Table]:
    """Returns the dataset of a folder where no table has a text or a label: annotation files, or class folders."""
    wanted = names_for("text", source.reading.mapped) | label_names(source.task, source.reading.mapped)
    tables = [table for table in source.tables(at_least=0) if not isinstance(table, TierTable)]
    if source.chosen or source.reading.files or any(table.names(wanted) for table in tables):
        return []
    if annotated := _annotation_files(source):
        return annotated
    folders = ClassFolders(source.folder, source.files, source.reading, source.task)
    is_unrelated = not any(table.path.suffix.lower() != ".json" for table in tables)  # a header may be foreign
    return [folders] if folders.has_classes and is_unrelated else []


def choose_tables(source: Source) -> list[Table]:
    tables = source.tables(at_least=0)
    if source.reading.files and tables:
        return tables
    if others := without_a_table(source):
        return others
    ranks = {table: _rank(source, table) for table in tables}
    highest = max(ranks.values(), default=None)
    best = [table for table in tables if ranks[table] == highest]
    splits = [split_of(source, table) for table in best]
    if not all(splits) or len(set(splits)) < len(best) or not best:
        return [source.the_one(best, "text and label")]
    # A split whose file lacks a column is still part of the dataset.
    text_names = names_for("text", source.reading.mapped)
    lacking = [table for table in tables if table.names(text_names) and split_of(source, table) not in (None, *splits)]
    return sorted([*best, *lacking], key=lambda table: SPLITS.index(str(split_of(source, table))))
