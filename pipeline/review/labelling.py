"""Checking and storing what a labeller does. Every change has a key, so that sending it again does no harm."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile

from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.review.collection import Collection
from pipeline.review.consensus import majority, outcome, standing_fixes
from pipeline.review.events import Change, Event, LineReference, Opinion, Opinions, Role, in_force
from pipeline.review.playable import check_span
from pipeline.schema.sample import Sample
from pipeline.storage.characters import clean


class RefusedError(DeadpanError):
    """A change can never be stored as it is. After any other error, the page sends it again."""


class OvertakenError(RefusedError):
    """The labeller has changed the line elsewhere since the page showed it."""


def _event(collection: Collection, id_: str, **fields: object) -> Event:
    return collection.journal.new_event(**dict(collection.finder.reference(id_)), **fields)


def _is_stored(opinions: Opinions, labeller: str, key: str) -> bool:
    return any(event.labeller == labeller and event.action == key for event in opinions.events)


def _line_meant(collection: Collection, line: LineReference) -> Sample:
    """Returns the line that the page showed, even if the table has been edited since."""
    listed = collection.lines.get(line.id)
    if not line.marks and listed and listed.utterance == line.text and line.id in collection.samples:
        return collection.samples[line.id]  # Browse shows the manifest's text, which a merged fix may have changed
    if line.marks and (id_ := collection.finder.find(line)):
        return collection.samples[id_]
    raise RefusedError(f"{collection.origin.path} was edited, and no longer has this line. Look at it again.")


def _checked_span(span: Sequence[float], sample: Sample, collection: Collection) -> list[float] | None:
    if not sample.clip or sample.shared_clip:
        raise RefusedError(f"{sample.id} has no clip of its own, so it has no span to fix.")
    rounded = [round(time_s, 3) for time_s in span]
    try:
        check_span(collection.folder / sample.clip, rounded)
    except ClipError as error:
        raise RefusedError(f"{sample.clip}: {error}. Correct the times.") from error
    return None if rounded == sample.clip_span else rounded


def _checked(change: Change, sample: Sample, collection: Collection) -> Change:
    """Returns the change as it is stored. A fix that restores the dataset's own text or span is cleared."""
    values = change.model_dump(exclude_unset=True, exclude={"aided"})
    if change.label is not None:
        try:
            values |= {"label": collection.scheme.checked(change.label), "unsure": False}
        except DeadpanError as error:
            raise RefusedError(str(error)) from error
    elif change.unsure:
        values["label"] = None
    if change.transcript is not None:
        if not (text := clean(change.transcript)):
            raise RefusedError("the transcript is empty. Write what is said.")
        values["transcript"] = None if text == sample.utterance else text
    if change.span:
        values["span"] = _checked_span(change.span, sample, collection)
    return Change(**values)


def _overwrites_unseen(own: Opinion, change: Change, after: str) -> bool:
    """Whether the change would replace something that the labeller said after the event with this key."""
    unseen = takewhile(lambda event: event.action != after, reversed(own.events))
    fields = {name for event in unseen for name in event.change.model_fields_set} & change.model_fields_set
    return any(getattr(own.says, name) != getattr(change, name) for name in fields)


def save(
    collection: Collection, labeller: str, role: Role, key: str, line: LineReference, change: Change, after: str
) -> None:
    """Stores a change. `after` is the key of the labeller's last change to this line that the page knew of."""
    if _is_stored(collection.opinions(), labeller, key):
        return
    sample = _line_meant(collection, line)
    stored = _checked(change, sample, collection)
    with collection.journal.lock:
        opinions = collection.opinions()
        if _is_stored(opinions, labeller, key):  # by the same request, sent again while this one was checked
            return
        if (own := opinions.of(sample.id, labeller, role)) and _overwrites_unseen(own, stored, after):
            raise OvertakenError("you had already changed this line in another tab, and that stands. Look at it again.")
        if role == "decision":
            of_line = opinions.by_line.get(sample.id, [])
            standing = standing_fixes(outcome(sample, collection.origin.task, of_line), of_line)
            stored = standing.model_copy(update={"note": ""} | stored.model_dump(exclude_unset=True))
        has_seen = change.aided or (labeller, sample.id) in opinions.seen
        if role == "answer" and has_seen and "label" in stored.model_fields_set:
            stored = stored.model_copy(update={"aided": True})
        collection.remember_classes()
        collection.journal.append([_event(collection, sample.id, key=key, labeller=labeller, role=role, change=stored)])


def undo(collection: Collection, labeller: str, role: Role, key: str, actions: Sequence[str]) -> None:
    """Takes back the labeller's changes with these keys. One that is no longer in force is passed over."""
    journal = collection.journal
    with journal.lock:
        own = (event for event in in_force(journal.events()) if event.labeller == labeller and event.role == role)
        journal.append(
            [
                journal.new_event(
                    key=f"{key}/{number}", labeller=labeller, role=role, id=event.id, text=event.text, undoes=event.key
                )
                for number, event in enumerate(own)
                if event.action in actions
            ]
        )


def by_majority(collection: Collection, opinions: Opinions) -> dict[str, Change]:
    """Returns a decision for each line of which only the label is disputed, where a label has a majority."""
    task = collection.origin.task
    decisions = {}
    for id_, of_line in opinions.by_line.items():
        result = outcome(collection.samples[id_], task, of_line)
        label = majority(collection.samples[id_], task, of_line)
        if result.disputes == ["label"] and label is not None:
            decisions[id_] = Change(label=label, transcript=result.transcript, span=result.span, note="by majority")
    return decisions


def settle_by_majority(collection: Collection, labeller: str, key: str) -> int:
    """Stores the decisions of `by_majority` as one action, which one undo takes back. Returns their number."""
    with collection.journal.lock:
        opinions = collection.opinions()
        decisions = {} if _is_stored(opinions, labeller, key) else by_majority(collection, opinions)
        collection.journal.append(
            [
                _event(collection, id_, key=f"{key}/{id_}", labeller=labeller, role="decision", change=change)
                for id_, change in decisions.items()
            ]
        )
        return sum(event.labeller == labeller and event.action == key for event in collection.journal.events())


def note_seen(collection: Collection, labeller: str, ids: Iterable[str]) -> None:
    """Records that the labeller is shown other answers to these lines, so that their later ones are not blind."""
    task = collection.origin.task
    with collection.journal.lock, suppress(PermissionError):  # who cannot write here cannot label either
        opinions = collection.opinions()
        events = []
        for id_ in (id_ for id_ in ids if (labeller, id_) not in opinions.seen):
            others = (each for each in opinions.by_line.get(id_, ()) if each.labeller != labeller)
            is_predicted = bool(collection.systems) and id_ in collection.lines
            if is_predicted or task in collection.samples[id_].labels or any(others):
                events.append(_event(collection, id_, key=secrets.token_hex(8), labeller=labeller, role="seen"))
        collection.journal.append(events)
