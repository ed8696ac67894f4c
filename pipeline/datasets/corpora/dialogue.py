"""The fields that several layouts share."""

from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.source import Source
from pipeline.datasets.tables.table import Row
from pipeline.schema.sample import Sample
from pipeline.storage.characters import clean

FEWEST_EMOTIONS = 3  # columns, for them to be taken for a label


def plain_cells(row: Row) -> dict[str, str]:
    """Returns the row's single values as categories. `read_dataset` keeps those that no reader took."""
    single = {name: value for name, value in row.cells.items() if name and isinstance(value, str | int | float)}
    return {name: cells.category(value) for name, value in single.items() if clean(str(value))}


def read_context(source: Source, row: Row, sample: Sample, context: str = "context") -> None:
    """Fills in what the row has of its context, `context_speakers`, `speaker` and `show`."""
    turns = source.parse(row, context, cells.pieces, required=False) or []
    speakers = source.parse(row, "context_speakers", cells.pieces, required=False) or [""] * len(turns)
    if len(speakers) != len(turns):
        source.problems.add(
            row.where, f"{len(turns)} context turns but {len(speakers)} context speakers; give one a turn"
        )
    spoken = [(turn, cells.speaker(name)) for turn, name in zip(turns, speakers, strict=False) if turn]
    sample.context = [turn for turn, _ in spoken]
    sample.context_speakers = [name for _, name in spoken]
    sample.speaker = source.parse(row, "speaker", cells.speaker, required=False) or ""
    sample.show = source.parse(row, "show", cells.text, required=False) or ""


def read_dialogue(source: Source, row: Row, utterance: str, context: str = "context") -> Sample:
    """Makes a sample from a row with an `id`."""
    id_ = source.parse(row, "id", cells.text) or ""
    source.problems.claim_id(id_, row.where)
    sample = Sample(id_, source.parse(row, utterance, cells.text) or "", other_columns=plain_cells(row))
    read_context(source, row, sample, context)
    return sample


def read_label(source: Source, row: Row, sample: Sample, task: str, column: str, parser: cells.Parser) -> None:
    if (label := source.parse(row, column, parser)) is not None:
        sample.labels[task] = label


def find_clip_pair(source: Source, sample: Sample, utterance: str, context: str) -> None:
    """Finds the clips of the MUStARD family. An absent one keeps its usual path, for messages."""
    sample.clip = source.clips.named(sample.id, f"{sample.id}_u") or utterance.format(sample.id)
    if sample.context:
        sample.context_clip = source.clips.named(f"{sample.id}_c") or context.format(sample.id)


def emotion_columns(headers: dict[str, str], task: str) -> list[str]:
    """Returns the columns that are each named after an emotion, as CMU-MOSEI has them."""
    found = [name for name in headers if name in cells.EMOTIONS]
    return found if "emotion" in task and len(found) >= FEWEST_EMOTIONS else []


def _is_present(value: Any) -> bool:
    if str(value).strip().lower() == "x":
        return True
    if cells.parses(cells.binary, value):
        return bool(cells.binary(value))
    if not cells.to_float(value) >= 0:
        raise ValueError("write 1 or 0, or an intensity that is 0 where the class is absent")
    return True


def present_classes(source: Source, row: Row, columns: list[str]) -> list[str] | None:
    """Returns the columns whose cell is above 0 or says yes, or None if all are empty."""
    if all(row.is_empty(name) for name in columns):
        return None
    return sorted(name for name in columns if source.parse(row, name, _is_present, required=False))
