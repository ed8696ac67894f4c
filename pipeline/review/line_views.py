"""Lines as the browser gets them."""

import os
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import urlencode

import numpy as np

from pipeline.review.collection import Collection
from pipeline.review.consensus import Outcome, distinct, outcome
from pipeline.review.journal import Change, Opinion, Role
from pipeline.review.label_scheme import Value
from pipeline.review.system_scores import SystemScores, answer_of
from pipeline.schema.sample import Cut, Sample

LEAD_IN_S = 0.15  # before a line's first word, in a file that also holds its context


class ClipLinks(TypedDict):
    line: str | None
    context: list[str]
    line_start: float  # where playing starts, in seconds
    missing: str | None  # the clip's name, if its file is absent


class Turn(TypedDict):
    speaker: str
    text: str


class Scene(Turn):
    id: str
    context: list[Turn]
    span: list[float] | None
    clips: ClipLinks


class SystemAnswer(TypedDict):
    answer: Value
    number: float
    verdict: str  # right, wrong or unjudged


class TableRow(Turn):
    id: str
    show: str
    label: Value | None
    answers: list[SystemAnswer | None]
    flagged: bool


class OpinionView(Change):
    labeller: str
    role: Role


class Known(TypedDict):
    row: TableRow | None
    given: Value | None
    columns: dict[str, str]
    opinions: list[OpinionView]
    outcome: Outcome
    transcripts: list[str]
    spans: list[tuple[float, float]]


def cuts_of(sample: Sample) -> list[Cut]:
    """The line's clip, and then its context's. A clip's URL has its number in this list, and never a path."""
    return [Cut(sample.clip, sample.clip_span), *([] if sample.shared_clip else sample.context_cuts)]


def _clips(collection: Collection, sample: Sample, folder: Path, key: str) -> ClipLinks:
    def url(part: int, span: list[float] | None) -> str:
        times = dict(zip(("start", "end"), span, strict=True)) if span else {}
        return "/clip?" + urlencode({"data": key, "id": sample.id, "part": part} | times)

    cuts = cuts_of(sample)
    present = [bool(cut.clip) and os.path.isfile(folder / str(cut.clip)) for cut in cuts]  # noqa: PTH113
    line_start_s = collection.line_start_s(sample.id) if sample.shared_clip and not sample.clip_span else None
    return {
        "line": url(0, sample.clip_span) if present[0] else None,
        "context": [url(part, cut.span) for part, cut in enumerate(cuts) if part and present[part]],
        "line_start": max(0.0, line_start_s - LEAD_IN_S) if line_start_s else 0,
        "missing": sample.clip if not present[0] else None,
    }


def scene(collection: Collection, sample: Sample, folder: Path, key: str) -> Scene:
    """What is said and how to play it, with nothing that gives a label away."""
    speakers = sample.context_speakers or [""] * len(sample.context)
    return {
        "id": sample.id,
        "text": sample.utterance,
        "speaker": sample.speaker,
        "context": [{"speaker": name, "text": text} for name, text in zip(speakers, sample.context, strict=True)],
        "span": sample.clip_span,
        "clips": _clips(collection, sample, folder, key),
    }


def _answer(system: SystemScores, row: int, collection: Collection) -> SystemAnswer | None:
    if np.isnan(system.scores[row, 0]):
        return None
    verdict = "right" if system.right[row] else "unjudged"
    return {
        "answer": answer_of(system, row, collection.scheme),
        "number": round(float(system.shown[row]), 3),
        "verdict": "wrong" if system.wrong[row] else verdict,
    }


def table_row(collection: Collection, id_: str, flagged: set[str]) -> TableRow:
    line = collection.lines[id_]
    return {
        "id": id_,
        "text": line.utterance,
        "speaker": line.speaker,
        "show": line.show,
        "label": collection.labels[id_],
        "answers": [_answer(system, collection.rows[id_], collection) for system in collection.systems],
        "flagged": id_ in flagged,
    }


def opinion_view(opinion: Opinion) -> OpinionView:
    return OpinionView(labeller=opinion.labeller, role=opinion.role, **dict(opinion.says))


def outcome_of(collection: Collection, id_: str) -> Outcome:
    return outcome(collection.samples[id_], collection.origin.task, collection.opinions().by_line.get(id_, []))


def known_about(collection: Collection, id_: str) -> Known:
    """Everything that labellers do not see unless they ask."""
    opinions = collection.opinions().by_line.get(id_, [])
    is_listed = id_ in collection.lines
    columns: Any = collection.columns.iloc[collection.rows[id_]] if is_listed else {}
    return {
        "row": table_row(collection, id_, collection.journals.flagged()) if is_listed else None,
        "given": collection.samples[id_].labels.get(collection.origin.task),
        "columns": {name: value for name, value in columns.items() if value and name != "speaker"},
        "opinions": list(map(opinion_view, opinions)),
        "outcome": outcome_of(collection, id_),
        "transcripts": distinct(opinion.says.transcript for opinion in opinions),
        "spans": distinct(opinion.says.span for opinion in opinions),
    }
