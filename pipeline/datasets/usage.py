"""What of a dataset's folder was taken for what, and what was left. `deadpan check` prints it."""

from pipeline.datasets.clip_index import is_media
from pipeline.datasets.source import SYNTHETIC_MARKER, Corpus, Source
from pipeline.datasets.tables.table import Table

WRITTEN_BY_LINES = ("text_source", "directions", "language")


def _taken(source: Source, table: Table) -> dict[str, str]:
    """Returns the names of the columns that were taken, by role."""
    mapping = source.used_tables[table]
    return mapping.roles or {name: name for name in mapping.headers if name in source.columns_read}


def describe_columns(source: Source) -> list[str]:
    lines = []
    for table, mapping in source.used_tables.items():
        pairs = [f"`{mapping.headers[name]}` as {role}" for role, name in _taken(source, table).items()]
        lines.append(f"{source.name(table)}: {', '.join(pairs)}")
    return lines


def describe_unused_columns(source: Source) -> list[str]:
    lines = []
    for table, mapping in source.used_tables.items():
        taken = set(_taken(source, table).values())
        if left := [
            f"`{header}`" if header else "one without a name"
            for name, header in mapping.headers.items()
            if name not in taken and name not in WRITTEN_BY_LINES
        ]:
            lines.append(f"columns of {source.name(table)}: {', '.join(left)}")
    return lines


def describe_unused_sheets(source: Source) -> list[str]:
    read = {table.path for table in source.used_tables if table.sheet}
    sheets = [table for path in sorted(read) for table in source.open(path) if table not in source.used_tables]
    return [f"the sheet {source.name(table)}" for table in sheets]


def describe_unused(source: Source, corpus: Corpus) -> list[str]:
    clips = {cut.clip for sample in corpus.samples for cut in sample.context_cuts} | {s.clip for s in corpus.samples}
    used = {*source.used_files, source.folder / SYNTHETIC_MARKER, *(source.folder / c for c in clips if c)}
    files = sorted((path for path in source.files if path not in used), key=is_media)
    names = [f"the file {source.name(path)}" for path in files]
    return [*describe_unused_columns(source), *describe_unused_sheets(source), *names]
