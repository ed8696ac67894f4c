"""MUStARD++ and MUStARD++ Balanced: a row per turn, with the labels on a scene's target row."""

import re
from collections import defaultdict

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import find_clip_pair, plain_cells, read_label
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables.table import Row
from pipeline.schema.sample import Sample

ANNOTATIONS = "mustard++_text.csv"
SIZE = 1202
BALANCED = "extended_dataset.csv"
COLUMNS = ("scene", "key", "sentence", "sarcasm")
EMOTION = cells.one_of(
    "anger", "disgust", "excitement", "fear", "frustration", "happiness", "neutral", "ridicule", "sadness", "surprise"
)


def recognises(source: Source) -> bool:
    return bool(source.tables(*COLUMNS, at_least=3))


def _turn_number(row: Row) -> int | None:
    match = re.search(r"_c_(\d+)$", str(row.cells["key"]).strip(), re.IGNORECASE)
    return int(match[1]) if match else None


def _scene(source: Source, id_: str, rows: list[Row]) -> Sample | None:
    targets = [row for row in rows if not row.is_empty("sarcasm")]  # one published target row has a wrong KEY
    if not targets:
        source.problems.add(rows[-1].where, f"no row of scene {id_!r} has a `sarcasm` label; add it to the target row")
        return None
    for target in targets:
        source.problems.claim_id(id_, target.where)
    target = targets[0]
    context = [row for row in rows if row.is_empty("sarcasm")]
    numbers = [_turn_number(row) for row in context]
    for position, row in enumerate(context):
        if numbers[position] is not None and numbers[position] in numbers[:position]:
            source.problems.add(row.where, f"duplicate key {row.cells['key']!r}; give each turn its own")
    if None not in numbers:
        context.sort(key=lambda row: _turn_number(row) or 0)
    context = [row for row in context if not row.is_empty("sentence")]
    sample = Sample(
        id=id_,
        utterance=source.parse(target, "sentence", cells.text) or "",
        speaker=source.parse(target, "speaker", cells.speaker, required=False) or "",
        context=[source.parse(row, "sentence", cells.text) or "" for row in context],
        context_speakers=[cells.speaker(row.cells.get("speaker")) for row in context],
        show=source.parse(target, "show", cells.text, required=False) or "",
        valence=source.parse(target, "valence", cells.valence, required=False),
        other_columns=plain_cells(target),
    )
    read_label(source, target, sample, "sarcasm", "sarcasm", cells.binary)
    for task in cells.EMOTION_TASKS:
        if not target.is_empty(task):
            read_label(source, target, sample, task, task, EMOTION)
    find_clip_pair(source, sample, "final_utterance_videos/{}_u.mp4", "final_context_videos/{}_c.mp4")
    return sample


def _mark_sorted_split(samples: list[Sample]) -> None:
    """Cuts the sorted ids 8:1:1, which is 962/120/120 for MUStARD++."""
    tenth = len(samples) // 10
    for from_end, sample in enumerate(sorted(samples, key=lambda sample: sample.id, reverse=True)):
        sample.split = "test" if from_end < tenth else "valid" if from_end < 2 * tenth else "train"


def _without_lost_lines(source: Source, rows: list[Row]) -> list[Row]:
    """Leaves out the published lines that start with a dash, which a spreadsheet has turned into errors."""

    def is_lost(row: Row) -> bool:
        return str(row.cells["sentence"]).strip() in cells.SPREADSHEET_ERRORS

    lost = [row for row in rows if is_lost(row)]
    scenes = [str(row.cells["scene"]) for row in lost if not row.is_empty("sarcasm")]
    if lost:
        samples = f", and so are the {len(scenes)} samples whose own line is one: {', '.join(scenes)}" if scenes else ""
        source.notes.append(
            f"{len(lost)} lines of {BALANCED} are a spreadsheet's error, like #NAME?, and are left out{samples}. "
            "MUStARD++'s own table has their words."
        )
    return [row for row in rows if not is_lost(row) and str(row.cells["scene"]) not in scenes]


def read(source: Source) -> Corpus:
    tables = source.tables(*COLUMNS[:3])
    extended = [table for table in tables if table.path.name.lower() != ANNOTATIONS]
    table = source.the_one(extended or tables, "the columns SCENE, KEY and SENTENCE")
    scenes: dict[str, list[Row]] = defaultdict(list)
    rows = source.rows(table, COLUMNS)
    if table.path.name.lower() == BALANCED:
        rows = _without_lost_lines(source, rows)
    for row in rows:
        if id_ := source.parse(row, "scene", cells.text):
            scenes[id_].append(row)
    samples = [sample for id_, rows in scenes.items() if (sample := _scene(source, id_, rows))]
    _mark_sorted_split(samples)
    return Corpus(
        samples,
        benchmark="mustard_pp" if len(samples) == SIZE else None,
        split_is_ours=True,
        borrows_valence=table.path.name.lower() != ANNOTATIONS and all(sample.valence is None for sample in samples),
    )
