"""A user's own table: id, text and label, with optional clips, context, speakers and split."""

from pipeline.datasets import cells
from pipeline.datasets.dialogue import read_dialogue, read_label
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables import TABLE_SUFFIXES, Row, open_table
from pipeline.storage.manifest import Sample, column_name

ALIASES = {"utterance": "text", "video": "clip", "context_speaker": "context_speakers"}
FIELDS = ("id", "text", "clip", "context", "context_clip", "speaker", "context_speakers", "show", "split", "valence")


def recognises(source: Source) -> bool:
    return bool(source.annotations(*TABLE_SUFFIXES))


def clip_path(value: object) -> str:
    return str(value).strip().replace("\\", "/")


def _sample(source: Source, row: Row) -> Sample:
    sample = read_dialogue(source, row, "text")
    sample.clip = source.parse(row, "clip", clip_path, required=False) or source.clip(sample.id)
    if sample.context:
        sample.context_clip = source.parse(row, "context_clip", clip_path, required=False) or source.clip(
            f"{sample.id}_c"
        )
        sample.shared_clip = sample.clip is not None and sample.context_clip == sample.clip
    return sample


def _label_columns(task: str, names: set[str]) -> dict[str, str]:
    """The column of each task: the one named after it, or `label` for the task in hand."""
    tasks = (*cells.BINARY_TASKS, *cells.SENTIMENT_TASKS, *cells.EMOTION_TASKS, task)
    named = {each: column_name(each) for each in tasks if column_name(each) in names - set(FIELDS)}
    return ({task: "label"} if "label" in names else {}) | named


def read(source: Source) -> Corpus:
    tables = source.tables("id", "text", "utterance", "label", "clip")
    table = source.the_one(tables or [open_table(p) for p in source.annotations(*TABLE_SUFFIXES)], "id, text and label")
    rows = source.rows(table, ["id", "text"], ALIASES, go_on=True)
    columns = _label_columns(source.task, {name for row in rows for name in row.cells})
    if rows and not columns:
        source.problem(str(table.path), f"missing column label (or {source.task}); add it")
    parsers = {task: cells.label_parser(task, [row.cells.get(c) for row in rows]) for task, c in columns.items()}
    has_split = any(not row.is_empty("split") for row in rows)
    samples = []
    for row in rows:
        sample = _sample(source, row)
        for task, column in columns.items():
            if task == source.task or not row.is_empty(column):
                read_label(source, row, sample, task, column, parsers[task])
        sample.split = source.parse(row, "split", cells.split, required=has_split)
        sample.valence = source.parse(row, "valence", cells.valence, required=False)
        samples.append(sample)
    return Corpus(samples, protocol="fixed" if has_split else "kfold")
