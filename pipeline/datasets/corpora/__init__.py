"""One reader per dataset layout. Each module has `recognises(source)` and `read(source)`."""

from pathlib import Path

from pipeline.datasets.corpora import cmu, hkt, mmsa, mustard, mustard_pp, own_table, urfunny
from pipeline.datasets.corpora.valence import settle_valence
from pipeline.datasets.read_options import ReadingParams
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.usage import describe_columns, describe_unused
from pipeline.messages.errors import DeadpanError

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


def _refuse_table_settings(reading: ReadingParams, format_: str) -> None:
    settings = {"columns": reading.mapped, "label_codes": reading.label_codes, "clip_name": reading.clip_name}
    names = [name for name, value in settings.items() if value]
    if reading.test_labels != "auto":
        names.append("test_labels")
    if names:
        raise DeadpanError(
            f"data.{names[0]} is for a table of your own, and the format is {format_}. Unset it, or set "
            "data.format=table (--format table)."
        )


def _recognised(source: Source) -> str:
    if source.reading.mapped:
        return "table"
    return next((name for name, reader in READERS.items() if reader.recognises(source)), "")


def read_dataset(
    path: Path,
    format_: str = "auto",
    task: str = "sarcasm",
    valence: str = "own",
    reading: ReadingParams | None = None,
    keep_unlabelled: bool = False,
    keep_untranscribed: bool = False,
) -> tuple[Corpus, str]:
    """Read a folder, or one annotation file in it. Every problem found is reported in one error."""
    source = Source(path, task, reading, keep_unlabelled)
    source.keep_untranscribed = keep_untranscribed
    _check_named_files(source)
    format_ = _recognised(source) if format_ == "auto" else format_
    if not format_:
        raise DeadpanError(
            f"{path} holds no annotations that deadpan knows: sarcasm_data.json, a CSV, JSON, Excel or Parquet table, "
            "ELAN or Praat files, a folder for each class, or released "
            " feature pickles. Add them (docs/datasets.md), or name a .txt table with data.files or --file. "
            "`deadpan lines` makes a table from videos."
        )
    if format_ not in READERS:
        raise DeadpanError(f"the format {format_!r} is unknown. Choose from auto, {', '.join(READERS)}.")
    if format_ != "table":
        _refuse_table_settings(source.reading, format_)
    corpus = READERS[format_].read(source)
    source.problems.raise_any()
    _check_named_files_are_used(source, format_)
    if not corpus.samples:
        raise DeadpanError(f"{path} holds no samples. Add rows to its table.")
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
    corpus.reading = source.reading
    corpus.synthetic = source.synthetic
    return corpus, format_
