"""MUStARD, with its official folds and the sentiment labels of Chauhan et al."""

from pathlib import Path

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import find_clip_pair, read_dialogue, read_label
from pipeline.datasets.label_column import LabelColumn
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables.table import Row, Table
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample
from pipeline.storage.files import digest

ANNOTATIONS = "sarcasm_data.json"
FOLDS = "split_indices.p"
SIZE = 690
NO_FOLDS = f"{FOLDS} is absent, so the folds are not the official ones."
PUBLISHED_IDS = "59977a79c086d86980fb675a94db1b16"
PUBLISHED_ORDER = "8aaa733dbbffc8aa8f58db9efc32cdbf"
SENTIMENT_COLUMNS = {"sentiment": "sentiment_implicit", "explicit_sentiment": "sentiment_explicit"}
EMOTION_COLUMNS = {"implicit_emotion": "emotion_implicit", "explicit_emotion": "emotion_explicit"}


def recognises(source: Source) -> bool:
    """Whether it has the published file, or a named copy of it with the official folds beside it."""
    paths = source.annotations(".json")
    if any(path.name.lower() == ANNOTATIONS for path in paths):
        return True
    is_named = bool(source.chosen or source.reading.files) and len(paths) == 1
    has_folds = any(path.name.lower() == FOLDS for path in source.files)
    return is_named and has_folds and bool(source.tables("utterance", "context_speakers", "sarcasm", at_least=3))


def _annotation_table(source: Source) -> Table:
    """Returns the JSON file that is named, or else the one with the published name."""
    named = source.annotations(".json") if source.chosen or source.reading.files else []
    paths = named or [path for path in source.files if path.name.lower() == ANNOTATIONS]
    outermost = min((len(path.parts) for path in paths), default=0)
    paths = named or [path for path in paths if len(path.parts) == outermost] or [source.require(ANNOTATIONS)]
    if len(paths) > 1:
        raise DeadpanError(
            f"{source.folder} has several of MUStARD's annotation files: {', '.join(map(source.name, paths))}. "
            "Name one in data.files or with --file."
        )
    return source.open(paths[0])[0]


def _read_folds(source: Source, samples: list[Sample], annotations: Path) -> None:
    if not (path := source.find(FOLDS, near=annotations)):
        if not source.synthetic:
            source.notes.append(NO_FOLDS)
        return
    from pipeline.datasets.corpora.released import load_pickle

    try:
        tested = sorted((int(index), fold) for fold, (_, test) in enumerate(load_pickle(path)) for index in test)
    except (TypeError, ValueError) as error:
        raise DeadpanError(f"{path} is not a list of (train, test) positions. Fetch it again.") from error
    if [index for index, _ in tested] != list(range(len(samples))):
        source.problems.add(
            str(path),
            f"its folds do not test each of the {len(samples)} samples of {ANNOTATIONS} once; "
            "use the two files as published, or move this one away to get stratified folds",
        )
    ids = [sample.id for sample in samples]
    if digest(sorted(ids)) == PUBLISHED_IDS and digest(ids) != PUBLISHED_ORDER:
        source.problems.add(
            str(path), f"its folds count positions, and {ANNOTATIONS} has been reordered; fetch that again"
        )
    for sample, (_, fold) in zip(samples, tested, strict=False):
        sample.fold = fold


def _read_emotions(source: Source, table: Table, rows: list[tuple[Row, Sample]]) -> None:
    """Reads the emotions if they are the task. Some copies of the workbook list several in a cell."""
    name = EMOTION_COLUMNS.get(source.task)
    if not name or name not in source.used_tables[table].headers:
        return
    column = LabelColumn(source.task, [row.cells[name] for row, _ in rows], source.reading, f"{table}: `{name}`")
    source.notes += column.notes
    for row, sample in rows:
        read_label(source, row, sample, source.task, name, column.parse)


def _read_workbook(source: Source, samples: list[Sample]) -> None:
    """Adds the labels of the workbook, or of its CSV export: from the files that are named, or else from any."""
    columns = ["key", *SENTIMENT_COLUMNS.values()]
    suffixes = (".xlsx", ".csv", ".tsv")
    paths = source.annotations(*suffixes) or [path for path in source.files if path.suffix.lower() in suffixes]
    by_key = {f"{sample.id}_utterances": sample for sample in samples}
    for table in [table for path in paths for table in source.open(path) if len(table.names(columns)) > 1]:
        keyed = ((row, by_key.get(str(row.cells["key"]).strip())) for row in source.rows(table, columns))
        rows = [(row, sample) for row, sample in keyed if sample]
        for row, sample in rows:
            before = dict(sample.labels)
            for task, column in SENTIMENT_COLUMNS.items():
                read_label(source, row, sample, task, column, cells.sentiment)
            if any(sample.labels[task] != label for task, label in before.items()):
                source.problems.add(row.where, f"{sample.id} has another sentiment in an earlier row or file; keep one")
        _read_emotions(source, table, rows)


def read(source: Source) -> Corpus:
    samples = []
    table = _annotation_table(source)
    for row in source.rows(table, ["id", "utterance", "sarcasm"]):
        sample = read_dialogue(source, row, "utterance")
        read_label(source, row, sample, "sarcasm", "sarcasm", cells.binary)
        find_clip_pair(source, sample, "utterances_final/{}.mp4", "context_final/{}_c.mp4")
        samples.append(sample)
    _read_folds(source, samples, table.path)
    _read_workbook(source, samples)
    return Corpus(samples, benchmark="mustard" if len(samples) == SIZE else None, borrows_valence=True)
