"""The page's calls. Each takes the server's state and a validated request, and returns JSON."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pipeline.evaluation.report_params import Report
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.review import labelling, playable
from pipeline.review.agreement import agreements
from pipeline.review.browsing import Selection, select
from pipeline.review.collection import Collection
from pipeline.review.events import Change, LineReference, Opinions, Role, Seconds, labeller_name
from pipeline.review.line_views import count_own, known_about, own_changes, scene, table_row
from pipeline.review.merged_table import merged_table, train_on, write_merged
from pipeline.review.next_step import how_to_predict
from pipeline.review.review_state import ReviewState
from pipeline.review.trying import MAX_UPLOAD_BYTES, TriedLine, checked_line
from pipeline.schema import Json
from pipeline.storage.files import digest

PAGE_ROWS = 30
MOST_DISPUTES = 200  # of the open and of the settled lines that Agree lists
NOT_TRAINED = "No model has been trained in this project yet. Run `dvc repro`, and then come back."
Key = Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]


class OfData(BaseModel):
    data: str = ""  # a key of `Origins`
    labeller: str = ""  # as it was typed; empty until the user has given a name

    @property
    def name(self) -> str:
        return labeller_name(self.labeller) if self.labeller else ""


class RowsRequest(OfData, Selection):
    offset: int = Field(0, ge=0)
    at_least: int = Field(0, ge=0)  # rows
    through: str = ""  # an id that the rows must reach, if it is among them


class LineRequest(OfData):
    id: str


class ScenesRequest(OfData):
    ids: list[str] = Field(max_length=100)


class WaveformRequest(LineRequest):
    span: tuple[Seconds, Seconds] | None = None


class QueueRequest(OfData):
    order: Literal["auto", "table", "shuffled"] = "auto"


class DisputesRequest(OfData):
    settled: bool = False
    id: str = ""  # a line to list in any case


class Keyed(OfData):
    key: Key


class WriteRequest(Keyed):
    task: str = ""  # that the page showed; an experiment or a checkout may have changed `data.task` since


class UndoRequest(WriteRequest):
    role: Role
    undoes: list[str]


class SaveRequest(WriteRequest):
    role: Role
    line: LineReference
    change: Change
    after: str = ""


class MergeRequest(OfData):
    train: bool


class ExplainRequest(Keyed, LineRequest):
    pass


class TryRequest(Keyed, TriedLine):
    pass


def project(state: ReviewState, _: OfData) -> Json:
    return {
        "id": digest(str(state.workspace.home))[:12],
        "datasets": state.origins.keys(),
        "untrained": None if state.is_trained else NOT_TRAINED,
        "upload_limit": MAX_UPLOAD_BYTES,
    }


def _versions(collection: Collection) -> Json:
    return {"table": digest(collection.table_version, asdict(collection.scheme)), "run": collection.run_version}


def dataset(state: ReviewState, request: OfData) -> Json:
    collection = state.collection(request.data)
    fields = ("name", "title", "trained", "has_probabilities", "has_confidence")
    return {
        "name": collection.origin.name,
        "evaluation": bool(collection.origin.evaluation),
        "lines": len(collection.lines),
        "scheme": asdict(collection.scheme),
        "systems": [{name: getattr(system, name) for name in fields} for system in collection.systems],
        "filters": {name: list(counts.items()) for name, counts in collection.filters.items()},
        "notices": collection.notices,
        "versions": _versions(collection),
    }


def next_step(state: ReviewState, request: OfData) -> Json:
    return {"advice": how_to_predict(state.collection(request.data))}


def _count_changes(opinions: Opinions) -> int:
    """Counts the events that change what the page shows. The number only grows."""
    return sum(event.role != "seen" for event in opinions.events)


def status(state: ReviewState, request: OfData) -> Json:
    """Tells the page, which asks every few seconds, whether what it shows is still true.

    The first call comes after the first screen, so it also reads the dataset before a clip or a label needs it.
    """
    collection = state.collection(request.data)
    samples = collection.samples
    opinions = collection.opinions()
    return {
        "samples": len(samples),
        "versions": _versions(collection),
        "changes": _count_changes(opinions),
        "own_answers": count_own(opinions, request.name, "answer"),
        "notices": [*collection.journal.problems, *opinions.problems],
    }


def _note_seen(collection: Collection, request: OfData, ids: list[str]) -> None:
    if request.name and ids:
        labelling.note_seen(collection, request.name, [id_ for id_ in ids if id_ in collection.samples])


def rows(state: ReviewState, request: RowsRequest) -> Json:
    collection = state.collection(request.data)
    numbers, matches = select(collection, request, state.params[Report].weak_alignment)
    all_ids = list(collection.lines)
    ids = [all_ids[number] for number in numbers[request.offset :]]
    before = ids.index(request.through) if request.through in ids else 0
    ids = ids[: max(before + PAGE_ROWS, request.at_least)]
    opinions = collection.opinions()
    page = []
    for id_ in ids:
        fit = collection.transcript_fits[id_] if request.view == "doubtful" else None
        page.append({**table_row(collection, id_, opinions), "earlier": matches.earlier.get(id_), "fit": fit})
    if request.view == "flagged":
        _note_seen(collection, request, ids)
    return {
        "total": len(numbers),
        "rows": page,
        "changes": _count_changes(opinions),
        "own": own_changes(opinions, request.name, "flag"),
    }


def line(state: ReviewState, request: LineRequest) -> Json:
    """Returns everything about a line, including what a labeller must not see before a blind answer."""
    collection = state.collection(request.data)
    sample = collection.sample(request.id)
    _note_seen(collection, request, [sample.id])
    opinions = collection.opinions()
    listed = collection.lines.get(sample.id)
    columns = collection.columns.iloc[collection.rows[sample.id]].to_dict() if listed else {}
    return {
        **known_about(collection, sample.id, opinions),
        "scene": scene(
            collection, listed or sample, collection.line_folder if listed else collection.folder, request.data
        ),
        "row": table_row(collection, sample.id, opinions) if listed else None,
        "columns": {name: value for name, value in columns.items() if value and name != "speaker"},
    }


def scenes(state: ReviewState, request: ScenesRequest) -> Json:
    """Returns lines to label, as the dataset has them, without anyone's answers."""
    collection = state.collection(request.data)
    return {
        id_: {
            **scene(collection, collection.sample(id_), collection.folder, request.data),
            "line": collection.finder.reference(id_),
        }
        for id_ in request.ids
    }


def waveform(state: ReviewState, request: WaveformRequest) -> Json:
    collection = state.collection(request.data)
    clip = collection.sample(request.id).clip or ""
    try:
        return asdict(playable.waveform(collection.folder / clip, request.span))
    except ClipError as error:
        raise DeadpanError(f"{clip} has no waveform: {error}.") from error


def queue(state: ReviewState, request: QueueRequest) -> Json:
    """Orders the lines for labelling. An episode keeps its order.

    Other tables are often sorted by label, so they are shuffled, and alike for everyone: then labellers who stop early
    still have lines in common.
    """
    collection = state.collection(request.data)
    ids = list(collection.samples)
    order = request.order
    if order == "auto":
        in_sequence = any(sample.clip_span or sample.dialogue for sample in collection.samples.values())
        order = "table" if in_sequence else "shuffled"
    if order == "shuffled":
        ids.sort(key=digest)
    return {
        "ids": ids,
        "order": order,
        "folder": collection.journal.folder.relative_to(state.workspace.home).as_posix(),
    }


def answers(state: ReviewState, request: OfData) -> Json:
    return dict(own_changes(state.collection(request.data).opinions(), labeller_name(request.labeller), "answer"))


def _stored(collection: Collection) -> Json:
    return {"events": len(collection.journal.events())}


def save(state: ReviewState, request: SaveRequest) -> Json:
    collection = state.collection(request.data, request.task)
    labeller = labeller_name(request.labeller)
    labelling.save(collection, labeller, request.role, request.key, request.line, request.change, request.after)
    return _stored(collection)


def undo(state: ReviewState, request: UndoRequest) -> Json:
    collection = state.collection(request.data, request.task)
    labelling.undo(collection, labeller_name(request.labeller), request.role, request.key, request.undoes)
    return _stored(collection)


def settle_by_majority(state: ReviewState, request: WriteRequest) -> Json:
    collection = state.collection(request.data, request.task)
    settled = labelling.settle_by_majority(collection, labeller_name(request.labeller), request.key)
    return {"settled": settled, **_stored(collection)}


def agreement(state: ReviewState, request: OfData) -> Json:
    collection = state.collection(request.data)
    return {"rows": [asdict(row) for row in agreements(collection.samples, collection.opinions(), collection.scheme)]}


def disputes(state: ReviewState, request: DisputesRequest) -> Json:
    """Returns the first lines that are open, or settled, and how much each labeller has done."""
    collection = state.collection(request.data)
    opinions = collection.opinions()
    labellers: dict[str, Counter[str]] = defaultdict(Counter)
    for opinion in (opinion for of_line in opinions.by_line.values() for opinion in of_line):
        says = opinion.says
        done = {"labels": says.label is not None, "unsure": says.unsure, "aided": says.aided}
        labellers[opinion.labeller].update(done if opinion.role == "answer" else {"flags": opinion.role == "flag"})
    known = {id_: known_about(collection, id_, opinions) for id_ in collection.samples if id_ in opinions.by_line}
    unsettled = [id_ for id_, about in known.items() if about["outcome"].disputes]
    settled = [id_ for id_, about in known.items() if about["outcome"].source == "settled" and id_ not in unsettled]
    shown = {*(settled if request.settled else unsettled)[:MOST_DISPUTES], request.id}
    ids = [id_ for id_ in known if id_ in shown]
    _note_seen(collection, request, ids)
    return {
        "labellers": dict(sorted(labellers.items())),
        "rows": [{"id": id_, **known[id_]} for id_ in ids],
        "answers": sum(event.role == "answer" for event in opinions.events),
        "changes": _count_changes(opinions),
        "open": len(unsettled),
        "settled": len(settled),
        "flagged": any(counts["flags"] for counts in labellers.values()),
        "majorities": len(labelling.by_majority(collection, opinions)),
        "own": own_changes(opinions, request.name, "decision"),
    }


def merge_preview(state: ReviewState, request: OfData) -> Json:
    table = merged_table(state.collection(request.data))
    return {name: value for name, value in vars(table).items() if name != "text"} | {
        "written": (state.workspace.raw / table.name).exists(),
        "in_use": state.params.values["data"]["name"] == table.name,
    }


def merge(state: ReviewState, request: MergeRequest) -> Json:
    collection = state.collection(request.data)
    with state.merging:
        table = merged_table(collection)
        write_merged(collection, table)
        if request.train:
            train_on(collection, table)
    return {"name": table.name}


def _require_models(state: ReviewState) -> None:
    if not state.is_trained:
        raise DeadpanError(NOT_TRAINED)


def explain(state: ReviewState, request: ExplainRequest) -> Json:
    collection = state.collection(request.data)
    if request.id not in collection.lines:
        raise DeadpanError(f"{collection.origin.name} has no line {request.id!r}. Choose one from the list.")
    _require_models(state)
    state.jobs.submit(request.key, lambda step: state.models.explain(collection, request.id, step))
    return job(state, request)


def try_line(state: ReviewState, request: TryRequest) -> Json:
    query = checked_line(request, state.scratch)
    _require_models(state)
    state.jobs.submit(request.key, lambda step: state.models.try_line(query, request.clip_name, step))
    return job(state, request)


def job(state: ReviewState, request: Keyed) -> Json:
    return dict(state.jobs.progress(request.key))


def cancel(state: ReviewState, request: Keyed) -> Json:
    state.jobs.cancel(request.key)
    return {}


ENDPOINTS: list[Callable[[ReviewState, Any], Json]] = [
    *(project, dataset, next_step, status),
    *(rows, line, scenes, waveform, queue, answers),
    *(save, undo, settle_by_majority),
    *(agreement, disputes, merge_preview, merge),
    *(explain, try_line, job, cancel),
]
