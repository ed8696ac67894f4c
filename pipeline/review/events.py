"""What labellers do, as events that are never changed, and what each of them says of a line after those events."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from pipeline.messages.errors import DeadpanError
from pipeline.review.label_scheme import Value

MAX_TEXT = 5000  # characters of a transcript or a note
MAX_NAME = 40
NAME_SIGNS = " .'-_\u200c\u200d"  # with the joiners of Persian and Indic spelling
Role = Literal["answer", "flag", "decision"]  # given while labelling, in error analysis, or to settle a disagreement
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Change(BaseModel):
    """A field that is left out stays as it was, and one that is null is cleared."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    label: Value | None = None
    unsure: bool = False  # in a decision: leave the line out
    transcript: str | None = Field(default=None, max_length=MAX_TEXT)
    span: tuple[Seconds, Seconds] | None = None
    note: str = Field(default="", max_length=MAX_TEXT)
    aided: bool = False  # the labeller had seen other answers


class LineReference(BaseModel):
    """A line as it was when someone saw it. `LineFinder` finds it again after the table has been edited."""

    id: str
    text: str
    marks: list[str] = []  # hashes of what told it apart from other lines with this text
    twins: int = 0  # how many other lines had this text


class Event(LineReference):
    """One line of a file in `labels/`."""

    format_version: Literal[1]
    key: str  # unique for its labeller, so that an event that is sent or stored twice counts once
    time: AwareDatetime
    labeller: str = ""  # if empty, the file's name says who it is
    role: Role | Literal["seen", "classes"]  # the labeller was shown the line's other answers; the task's classes
    change: Change = Change()
    undoes: str | None = None  # the key of an earlier event
    class_keys: dict[str, str] = {}  # for the role `classes`: the key to press for each

    @property
    def action(self) -> str:
        """The key of the request that made it. Decisions that were made by one request share it."""
        return self.key.partition("/")[0] if self.role == "decision" else self.key


def in_force(events: Sequence[Event]) -> list[Event]:
    """Returns the events that are no undo, and have not been undone."""
    undone = {(event.labeller, event.undoes) for event in events if event.undoes}
    return [event for event in events if not event.undoes and (event.labeller, event.key) not in undone]


def plain_name(typed: str) -> str:
    """Returns one spelling of a name, whatever its letter case, spacing and kind of apostrophe."""
    lowered = unicodedata.normalize("NFC", typed).replace("İ", "i").lower()
    return " ".join(re.sub("[\u2018\u2019\u02bc]", "'", lowered).split())


def labeller_name(typed: str) -> str:
    """Returns the plain spelling of a name, which is also safe as a file's name."""
    name = plain_name(typed)
    is_spelled = all(sign in NAME_SIGNS or unicodedata.category(sign)[0] in "LMN" for sign in name)
    if not (re.match(r"\w", name) and is_spelled and len(name) <= MAX_NAME):
        raise DeadpanError(
            f"a name has 1 to {MAX_NAME} letters, digits, spaces, dots, hyphens or apostrophes. Type your name."
        )
    return name


@dataclass(frozen=True)
class Opinion:
    """What one labeller says of one line, in one role, after all their changes."""

    labeller: str
    role: str
    says: Change
    events: Sequence[Event]  # the oldest first
    changed_at: dict[str, datetime]  # when each field of `says` took its value
    blind_label: Value | None  # their last label before they saw other answers

    @staticmethod
    def after(events: Sequence[Event]) -> "Opinion":
        says = Change()
        changed_at: dict[str, datetime] = {}
        blind_label = None
        for event in events:
            update = {name: getattr(event.change, name) for name in event.change.model_fields_set}
            changed_at |= {name: event.time for name, value in update.items() if value != getattr(says, name)}
            says = says.model_copy(update=update)
            if not says.aided:
                blind_label = says.label
        return Opinion(events[0].labeller, events[0].role, says, events, changed_at, blind_label)

    def changed_since(self, time: datetime, field: str) -> bool:
        return self.changed_at.get(field, time) > time


@dataclass(frozen=True)
class Opinions:
    """All labellers' opinions of the lines that a dataset has now."""

    events: Sequence[Event]  # that they are made from
    by_line: dict[str, list[Opinion]]
    seen: set[tuple[str, str]]  # who has been shown the other answers to which line
    problems: list[str]

    def of(self, id_: str, labeller: str, role: Role) -> Opinion | None:
        found = (each for each in self.by_line.get(id_, ()) if each.labeller == labeller and each.role == role)
        return next(found, None)
