"""One reader per dataset layout. Each module has `recognises(source)` and `read(source)`."""

from pathlib import Path

from pipeline.datasets.cells import split_named_in
from pipeline.datasets.corpora import cmu, hkt, mmsa, mustard, mustard_pp, own_table, urfunny
from pipeline.datasets.corpora.released import PICKLES
from pipeline.datasets.corpora.valence import settle_valence
from pipeline.datasets.description import DESCRIPTION
from pipeline.datasets.problems import OTHER_LAYOUTS
from pipeline.datasets.read_options import Reading, ReadingParams
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables import TABLE_SUFFIXES
from pipeline.datasets.usage import describe_columns, describe_unused
from pipeline.messages.errors import DeadpanError
from pipeline.storage.characters import LFS_POINTER, is_lfs_pointer

# In the order in which they are tried.
READERS = {
    "mustard": mustard,
    "mustard_pp": mustard_pp,
    "urfunny": urfunny,
    "mmsa": mmsa,
    "cmu": cmu,
    "hkt": hkt,
    "table": own_table,
}


def _check_named_files(source: Source) -> None:
    if named := source.reading.files:
        tables = source.tables(at_least=0)
        known = {*map(source.name, source.files), *map(source.name, tables)}
        if unknown := [name for name in named if name not in known]:
            raise DeadpanError(
                f"data.files names {unknown[0]}, which is not in {source.folder}. Write its path from that folder, "
                "and a sheet as BOOK.xlsx#SHEET."
            )


def _check_named_files_are_used(source: Source, format_: str) -> None:
    used = {*map(source.name, source.used_files), *map(source.name, source.used_tables)}
    named = [*source.reading.files, *([source.name(source.chosen)] if source.chosen else [])]
    if ignored := [name for name in named if name not in used]:
        raise DeadpanError(
            f"{ignored[0]} is named as the dataset, and the format {format_} does not read it. Take it out of "
            "data.files or --file, or read it as a table with data.format=table or --format table."
        )


def _refuse_table_settings(source: Source, format_: str) -> None:
    """Stops at a setting that only tables have, since a published layout would be read without it."""
    settings = source.reading.stated().keys() - {"files", "encoding", "on_missing_label", "multi_label", "keep_text"}
    if name := min(settings, default=None):
        is_a_param = name in ReadingParams.model_fields and name in source.given.stated()
        raise DeadpanError(
            f"{'data.' if is_a_param else 'the setting '}{name} is for a table of your own, and {source.folder} has "
            f"the format {format_}. Unset it, or set data.format=table (--format table)."
        )


def _recognised(source: Source) -> str:
    if source.description and source.description.format != "auto":
        return source.description.format
    if source.reading.mapped:
        return "table"
    return next((name for name, reader in READERS.items() if reader.recognises(source)), "")


def _unfetched(source: Source) -> list[Path]:
    """Returns the annotation files that are only Git LFS pointers."""
    return list(filter(is_lfs_pointer, source.annotations(*TABLE_SUFFIXES, *PICKLES, ".p")))


def _read(source: Source, format_: str) -> tuple[Corpus, str]:
    _check_named_files(source)
    format_ = _recognised(source) if format_ == "auto" else format_
    if not format_:
        raise DeadpanError(
            f"{source.problems.path} holds no annotations that deadpan knows: sarcasm_data.json, a CSV, JSON, Excel or "
            "Parquet table, ELAN or Praat files, a folder for each class, or released feature pickles. Add them "
            "(docs/datasets.md). Name a .txt table, or text files with a line for each sample, with data.files or "
            "--file. If the clips' names hold the labels, give --name-pattern. `deadpan lines` makes a table from "
            f"videos. {OTHER_LAYOUTS}."
        )
    if format_ not in READERS:
        raise DeadpanError(f"the format {format_!r} is unknown. Choose from auto, {', '.join(READERS)}.")
    if format_ != "table":
        _refuse_table_settings(source, format_)
    corpus = READERS[format_].read(source)
    source.problems.raise_any()
    _check_named_files_are_used(source, format_)
    if not corpus.samples:
        raise DeadpanError(f"{source.problems.path} holds no samples. Add rows to its table.")
    return corpus, format_


def read_dataset(
    path: Path,
    format_: str = "auto",
    task: str = "sarcasm",
    valence: str = "own",
    reading: ReadingParams | None = None,
    keep_unlabelled: bool = False,
    keep_untranscribed: bool = False,
) -> tuple[Corpus, str]:
    """Reads a folder, or one annotation file in it, and returns its samples and its format.

    `reading` goes on top of the folder's description. Every problem that is found is reported in one error.
    """
    source = Source(path, task, reading, keep_unlabelled)
    source.keep_untranscribed = keep_untranscribed
    unfetched = _unfetched(source)
    if parts := [file for file in unfetched if split_named_in(source.name(file))]:
        raise DeadpanError(f"{parts[0]}: {LFS_POINTER}.")
    described = source.description
    if described and not described.is_for(task):
        source.notes.append(
            f"What {DESCRIPTION} says of the labels is for {described.task}, and is not used for {task}."
        )
    try:
        corpus, format_ = _read(source, format_)
    except DeadpanError as error:
        if unfetched:
            raise DeadpanError(f"{unfetched[0]}: {LFS_POINTER}.") from error
        if described and not described.is_for(task):
            raise DeadpanError(f"{error}\n{source.notes[0]}") from error
        raise
    is_unlabelled = not keep_unlabelled and not any(task in sample.labels for sample in corpus.samples)
    if described and not described.is_for(task) and is_unlabelled:
        raise DeadpanError(
            f"{source.root / DESCRIPTION} says that the labels are of {described.task}, and {path} has none of {task}. "
            "Correct `task` in that file, or ask for that task."
        )
    source.notes += [f"{source.name(file)} is not read: {LFS_POINTER}." for file in unfetched]
    settle_valence(source, corpus, valence)
    for sample in corpus.samples:
        sample.other_columns = {k: v for k, v in sample.other_columns.items() if k not in source.columns_read}
    if doubts := list(source.clips.doubts):
        source.notes.append(
            f"{len(doubts)} names fit several clips, of which none is used: {'; '.join(doubts[:3])}. "
            "Give each sample's path in a `clip` column, or keep one file of a name."
        )
    corpus.notes += dict.fromkeys(source.notes)
    corpus.columns = describe_columns(source)
    corpus.unused = describe_unused(source, corpus)
    corpus.reading = Reading(**source.guessed).overridden(source.reading.stated())
    corpus.stated = source.reading
    corpus.headers = {name for mapping in source.used_tables.values() for name in mapping.written}
    corpus.synthetic = source.synthetic
    return corpus, format_
