"""Lines as the browser gets them. Addresses are relative, so that the page works under any path."""

import os
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import urlencode

import numpy as np

from pipeline.review.collection import Collection, TimedWord
from pipeline.review.consensus import Outcome, distinct, outcome, standing_fixes
from pipeline.review.events import Change, LineReference, Opinion, Opinions, Role
from pipeline.review.label_scheme import Value
from pipeline.review.system_scores import SystemScores, answer_of, answer_text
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
    has_own_clip: bool  # only then can its span be fixed
    words: list[TimedWord]
    clips: ClipLinks


class SystemAnswer(TypedDict):
    answer: Value
    number: float
    text: str  # as it is shown
    verdict: str  # right, wrong or unjudged


class OpinionView(Change):
    labeller: str
    role: str


class TableRow(Turn):
    id: str
    show: str
    label: Value | None
    answers: list[SystemAnswer | None]
    flags: list[OpinionView]


class Known(TypedDict):
    """What the dataset and the labellers say of a line."""

    line: LineReference
    given: Value | None
    opinions: list[OpinionView]
    outcome: Outcome
    transcripts: list[str]
    spans: list[tuple[float, float]]
    standing: Change


class OwnChange(TypedDict):
    key: str
    id: str
    change: dict[str, Any]


class OwnChanges(TypedDict):
    """One labeller's changes in one role that are in force, the oldest first."""

    labeller: str
    changes: list[OwnChange]
    events: int  # of all labellers, when this was read; the number only grows
    own_events: int  # of this labeller in this role, with the undos


def cuts_of(sample: Sample) -> list[Cut]:
    """Returns the line's clip, and then its context's. A clip's URL has its number in this list, and never a path."""
    return [Cut(sample.clip, sample.clip_span), *([] if sample.shared_clip else sample.context_cuts)]


def _clips(sample: Sample, words: list[TimedWord], folder: Path, key: str) -> ClipLinks:
    def url(part: int, span: list[float] | None) -> str:
        times = dict(zip(("start", "end"), span, strict=True)) if span else {}
        return "clip?" + urlencode({"data": key, "id": sample.id, "part": part} | times)

    cuts = cuts_of(sample)
    present = [bool(cut.clip) and os.path.isfile(folder / str(cut.clip)) for cut in cuts]  # noqa: PTH113
    starts_later = words and sample.shared_clip and not sample.clip_span
    return {
        "line": url(0, sample.clip_span) if present[0] else None,
        "context": [url(part, cut.span) for part, cut in enumerate(cuts) if part and present[part]],
        "line_start": max(0.0, words[0].start_s - LEAD_IN_S) if starts_later else 0,
        "missing": sample.clip if not present[0] else None,
    }


def scene(collection: Collection, sample: Sample, folder: Path, key: str) -> Scene:
    """Returns what is said and how to play it, with nothing that gives a label away."""
    speakers = sample.context_speakers or [""] * len(sample.context)
    listed = collection.lines.get(sample.id)
    words = collection.timed_words(sample.id) if listed and listed.utterance == sample.utterance else []
    clips = _clips(sample, words, folder, key)
    return {
        "id": sample.id,
        "text": sample.utterance,
        "speaker": sample.speaker,
        "context": [{"speaker": name, "text": text} for name, text in zip(speakers, sample.context, strict=True)],
        "span": sample.clip_span,
        "has_own_clip": bool(clips["line"]) and not sample.shared_clip,
        "words": words,
        "clips": clips,
    }


def _answer(system: SystemScores, row: int, collection: Collection) -> SystemAnswer | None:
    if np.isnan(system.scores[row, 0]):
        return None
    verdict = "right" if system.right[row] else "unjudged"
    return {
        "answer": answer_of(system, row, collection.scheme),
        "number": float(system.shown[row]),
        "text": answer_text(system, row, collection.scheme),
        "verdict": "wrong" if system.wrong[row] else verdict,
    }


def opinion_view(opinion: Opinion) -> OpinionView:
    return OpinionView(labeller=opinion.labeller, role=opinion.role, **dict(opinion.says))


def table_row(collection: Collection, id_: str, opinions: Opinions) -> TableRow:
    line = collection.lines[id_]
    return {
        "id": id_,
        "text": line.utterance,
        "speaker": line.speaker,
        "show": line.show,
        "label": collection.labels[id_],
        "answers": [_answer(system, collection.rows[id_], collection) for system in collection.systems],
        "flags": [opinion_view(each) for each in opinions.by_line.get(id_, ()) if each.role == "flag"],
    }


def known_about(collection: Collection, id_: str, opinions: Opinions) -> Known:
    sample = collection.sample(id_)
    of_line = opinions.by_line.get(id_, [])
    result = outcome(sample, collection.origin.task, of_line)
    return {
        "line": collection.finder.reference(id_),
        "given": sample.labels.get(collection.origin.task),
        "opinions": list(map(opinion_view, of_line)),
        "outcome": result,
        "transcripts": distinct(opinion.says.transcript for opinion in of_line),
        "spans": distinct(opinion.says.span for opinion in of_line),
        "standing": standing_fixes(result, of_line),
    }


def count_own(opinions: Opinions, labeller: str, role: Role) -> int:
    return sum(event.labeller == labeller and event.role == role for event in opinions.events)


def own_changes(opinions: Opinions, labeller: str, role: Role) -> OwnChanges:
    own = {id_: opinion for id_ in opinions.by_line if (opinion := opinions.of(id_, labeller, role))}
    ids = {event.key: id_ for id_, opinion in own.items() for event in opinion.events}
    events = [event for event in opinions.events if event.labeller == labeller and event.key in ids]
    return {
        "labeller": labeller,
        "changes": [
            {"key": event.action, "id": ids[event.key], "change": event.change.model_dump(exclude_unset=True)}
            for event in events
        ],
        "events": len(opinions.events),
        "own_events": count_own(opinions, labeller, role),
    }
