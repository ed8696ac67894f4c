"""The page's calls. Each takes the server's state and a validated request, and returns JSON."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Literal

from pydantic import BaseModel, Field

from pipeline.datasets import cells
from pipeline.evaluation.report_params import Report
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.review.browsing import Selection, how_to_predict, select
from pipeline.review.collection import Collection
from pipeline.review.consensus import agreements, majority
from pipeline.review.journal import MAX_TEXT, Change, Role, labeller_name, new_event
from pipeline.review.label_scheme import BINARY_NAMES
from pipeline.review.line_views import known_about, opinion_view, outcome_of, scene, table_row
from pipeline.review.merged_table import merged_table, train_on, write_merged
from pipeline.review.playable import check_span
from pipeline.review.review_state import NOT_TRAINED, ReviewState
from pipeline.review.uploads import MAX_UPLOAD_BYTES, uploaded_file
from pipeline.schema import Json
from pipeline.schema.sample import Sample
from pipeline.storage.characters import clean
from pipeline.storage.files import digest

PAGE_ROWS = 30
MAX_TURNS = 50


class OfData(BaseModel):
    data: str = ""  # a key of `Origins`


class RowsRequest(OfData, Selection):
    offset: int = Field(0, ge=0)


class LineRequest(OfData):
    id: str


class ByLabeller(OfData):
    labeller: str


class QueueRequest(ByLabeller):
    order: Literal["auto", "table", "shuffled"] = "auto"


class TaskRequest(ByLabeller, LineRequest):
    reveal: bool = False


class Keyed(ByLabeller):
    key: str = Field(min_length=1, max_length=100)


class UndoRequest(Keyed):
    role: Role


class SaveRequest(UndoRequest):
    id: str
    text: str  # as the page showed it
    change: Change


class MergeRequest(OfData):
    train: bool


class TryRequest(BaseModel):
    upload: str = ""
    name: str = Field("", max_length=300)
    text: str = Field("", max_length=MAX_TEXT)
    speaker: str = Field("", max_length=200)
    context: str = Field("", max_length=4 * MAX_TEXT)  # a turn a line
    start: str = ""
    end: str = ""


def project(state: ReviewState, _: OfData) -> Json:
    return {
        "datasets": state.origins.keys(),
        "untrained": None if state.is_trained else NOT_TRAINED,
        "upload_limit": MAX_UPLOAD_BYTES,
    }


def dataset(state: ReviewState, request: OfData) -> Json:
    collection = state.collection(request.data)
    fields = ("name", "title", "trained", "has_probabilities")
    return {
        "name": collection.origin.name,
        "evaluation": bool(collection.origin.evaluation),
        "lines": len(collection.lines),
        "scheme": asdict(collection.scheme),
        "systems": [{name: getattr(system, name) for name in fields} for system in collection.systems],
        "filters": {name: list(counts.items()) for name, counts in collection.filters.items()},
        "notices": collection.notices,
        "unpredicted": None if collection.systems else how_to_predict(collection),
    }


def problems(state: ReviewState, request: OfData) -> Json:
    """Of the labellers' files. Asked for after the first screen, so it also reads the dataset before it is needed."""
    collection = state.collection(request.data)
    return {"samples": len(collection.samples), "notices": collection.opinions().problems}


def rows(state: ReviewState, request: RowsRequest) -> Json:
    collection = state.collection(request.data)
    numbers, matches = select(collection, request, state.params[Report].weak_alignment)
    ids = list(collection.lines)
    flagged = collection.journals.flagged()
    page = []
    for number in numbers[request.offset :][:PAGE_ROWS]:
        id_ = ids[number]
        fit = collection.transcript_fits[id_] if request.view == "doubtful" else None
        page.append({**table_row(collection, id_, flagged), "earlier": matches.earlier.get(id_), "fit": fit})
    return {"total": len(numbers), "rows": page}


def line(state: ReviewState, request: LineRequest) -> Json:
    collection = state.collection(request.data)
    original = scene(collection, collection.sample(request.id), collection.folder, request.data)
    listed = collection.lines.get(request.id)
    shown = scene(collection, listed, collection.line_folder, request.data) if listed else original
    return {**shown, "original": original, **known_about(collection, request.id)}


def _status(collection: Collection, id_: str, labeller: str) -> str:
    opinion = collection.opinions().of(id_, labeller, "answer")
    if opinion and opinion.says.unsure:
        return "unsure"
    return "done" if opinion and opinion.says.label is not None else "open"


def queue(state: ReviewState, request: QueueRequest) -> Json:
    """An episode is labelled in its order. Other tables are often sorted by label, so they are shuffled, and alike
    for everyone: then labellers who stop early still have lines in common."""
    collection = state.collection(request.data)
    labeller = labeller_name(request.labeller)
    ids = list(collection.samples)
    in_sequence = any(sample.clip_span or sample.dialogue for sample in collection.samples.values())
    order = request.order
    if order == "auto":
        order = "table" if in_sequence else "shuffled"
    if order == "shuffled":
        ids.sort(key=digest)
    return {
        "ids": ids,
        "statuses": [_status(collection, id_, labeller) for id_ in ids],
        "order": order,
        "file": (collection.journals.folder / f"{labeller}.jsonl").relative_to(state.workspace.home).as_posix(),
    }


def task(state: ReviewState, request: TaskRequest) -> Json:
    """A line to label. Other answers do not reach the browser unless they are asked for."""
    collection = state.collection(request.data)
    labeller = labeller_name(request.labeller)
    mine = collection.opinions().of(request.id, labeller, "answer")
    return {
        **scene(collection, collection.sample(request.id), collection.folder, request.data),
        "mine": opinion_view(mine) if mine else Change(),
        "status": _status(collection, request.id, labeller),
        "known": known_about(collection, request.id) if request.reveal else None,
    }


def _checked(change: Change, sample: Sample, collection: Collection) -> Change:
    values = change.model_dump(exclude_unset=True)
    if not change.aided:  # what has been seen stays seen
        values.pop("aided", None)
    if change.label is not None:
        values |= {"label": collection.scheme.checked(change.label), "unsure": False}
    elif change.unsure:
        values["label"] = None
    if change.transcript is not None:
        if not (text := clean(change.transcript)):
            raise DeadpanError("the transcript is empty. Write what is said.")
        values["transcript"] = None if text == sample.utterance else text
    if change.span:
        if not sample.clip or sample.shared_clip:
            raise DeadpanError(f"{sample.id} has no clip of its own, so it has no span to fix.")
        span = [round(time_s, 3) for time_s in change.span]
        try:
            check_span(collection.folder / sample.clip, span)
        except ClipError as error:
            raise DeadpanError(f"{sample.clip}: {error}. Correct the times.") from error
        values["span"] = None if span == sample.clip_span else span
    return Change(**values)


def save(state: ReviewState, request: SaveRequest) -> Json:
    collection = state.collection(request.data)
    sample = collection.sample(request.id)
    if sample.utterance != request.text:
        raise DeadpanError(
            f"{collection.origin.path} was edited, and {sample.id} is now another line. Reload the page."
        )
    event = new_event(request.key, request.role, sample, _checked(request.change, sample, collection))
    with state.writing:
        collection.journals.append(labeller_name(request.labeller), [event])
    return {"id": sample.id}


def undo(state: ReviewState, request: UndoRequest) -> Json:
    collection = state.collection(request.data)
    with state.writing:
        return {"id": collection.journals.undo(labeller_name(request.labeller), request.role, request.key).id}


def agreement(state: ReviewState, request: OfData) -> Json:
    collection = state.collection(request.data)
    return {"rows": [asdict(row) for row in agreements(collection.samples, collection.opinions(), collection.scheme)]}


def _by_majority(collection: Collection) -> dict[str, Change]:
    """The decisions for the lines of which only the label is disputed, where it has a majority."""
    decisions = {}
    for id_, opinions in collection.opinions().by_line.items():
        result = outcome_of(collection, id_)
        label = majority(collection.samples[id_], collection.origin.task, opinions)
        if result.disputes == ["label"] and label is not None:
            decisions[id_] = Change(label=label, transcript=result.transcript, span=result.span, note="by majority")
    return decisions


def disputes(state: ReviewState, request: OfData) -> Json:
    collection = state.collection(request.data)
    by_line = collection.opinions().by_line
    listed = []
    labellers: dict[str, dict[str, int]] = {}
    for id_ in (id_ for id_ in collection.samples if id_ in by_line):
        for opinion in by_line[id_]:
            counts = labellers.setdefault(opinion.labeller, dict.fromkeys(["labels", "unsure", "aided", "flags"], 0))
            is_answer = opinion.role == "answer"
            counts["labels"] += is_answer and opinion.says.label is not None
            counts["unsure"] += is_answer and opinion.says.unsure
            counts["aided"] += is_answer and opinion.says.aided
            counts["flags"] += opinion.role == "flag"
        result = outcome_of(collection, id_)
        if result.disputes or result.source == "settled":
            sample = collection.samples[id_]
            about = {"id": id_, "text": sample.utterance, "given": sample.labels.get(collection.origin.task)}
            listed.append(about | {"opinions": list(map(opinion_view, by_line[id_])), "outcome": result})
    return {"labellers": dict(sorted(labellers.items())), "rows": listed, "majorities": len(_by_majority(collection))}


def settle_by_majority(state: ReviewState, request: Keyed) -> Json:
    collection = state.collection(request.data)
    with state.writing:
        decisions = _by_majority(collection)
        events = [
            new_event(f"{request.key}/{id_}", "decision", collection.samples[id_], change)
            for id_, change in decisions.items()
        ]
        collection.journals.append(labeller_name(request.labeller), events)
    return {"settled": len(events)}


def merge_preview(state: ReviewState, request: OfData) -> Json:
    table = merged_table(state.collection(request.data))
    return {name: value for name, value in vars(table).items() if name != "text"} | {
        "written": (state.workspace.raw / table.name).exists(),
        "in_use": state.params.values["data"]["name"] == table.name,
    }


def merge(state: ReviewState, request: MergeRequest) -> Json:
    collection = state.collection(request.data)
    with state.writing:
        table = merged_table(collection)
        write_merged(collection, table)
        if request.train:
            train_on(collection, table)
    return {"name": table.name}


def explain(state: ReviewState, request: LineRequest) -> Json:
    collection = state.collection(request.data)
    if request.id not in collection.lines:
        raise DeadpanError(f"{collection.origin.name} has no sample {request.id!r}. Reload the page.")
    with state.models() as models:
        return {"url": state.keep_page(models.explain(collection, request.id))}


def _seconds(typed: str, name: str) -> float | None:
    try:
        return cells.seconds(typed) if typed.strip() else None
    except ValueError as error:
        raise DeadpanError(f"the {name} is {typed!r}: {error}.") from error


def try_line(state: ReviewState, request: TryRequest) -> Json:
    clip = uploaded_file(state.scratch, request.upload) if request.upload else None
    turns = [turn for turn in request.context.splitlines() if turn.strip()]
    start = _seconds(request.start, "start")
    end = _seconds(request.end, "end")
    if not clip and not request.text.strip():
        raise DeadpanError("there is nothing to answer. Drop a clip, or type a line.")
    if len(turns) > MAX_TURNS:
        raise DeadpanError(f"the context has {len(turns)} turns, over the limit of {MAX_TURNS}. Keep the last ones.")
    with state.models() as models:
        from pipeline.api import Query

        query = Query(clip, request.text.strip() or None, request.speaker, turns, start=start, end=end)
        try:
            prediction, page = models.try_line(query, request.name or "Your line")
        except DeadpanError as error:
            raise DeadpanError(str(error).replace(str(clip), request.name) if clip else str(error)) from error
        class_names = dict(enumerate(BINARY_NAMES.get(prediction.task, ())))
        return asdict(prediction) | {"class_names": class_names, "url": state.keep_page(page)}


ENDPOINTS: list[Callable[[ReviewState, Any], Json]] = [
    project,
    dataset,
    problems,
    rows,
    line,
    queue,
    task,
    save,
    undo,
    agreement,
    disputes,
    settle_by_majority,
    merge_preview,
    merge,
    explain,
    try_line,
]
