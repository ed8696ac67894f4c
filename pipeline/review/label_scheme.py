"""The answers that a task allows, with their names and keys."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.datasets import cells
from pipeline.inference.pages import BINARY_NAMES
from pipeline.messages.errors import DeadpanError

Value = int | float | str | list[str]  # a class, a regression's value, or several classes
CLASS_KEYS = "1234567890qwyiopadfghjklvbm"  # the other letters are the page's commands


@dataclass(frozen=True)
class LabelClass:
    value: int | str
    name: str
    key: str


@dataclass(frozen=True)
class LabelScheme:
    task: str
    kind: Literal["classes", "several", "number"]
    classes: list[LabelClass]

    @property
    def values(self) -> list[int | str]:
        return [label_class.value for label_class in self.classes]

    def checked(self, label: Value) -> Value:
        """Returns the label as it is stored, or refuses one that the task does not allow."""
        if self.kind == "number":
            if isinstance(label, int | float) and math.isfinite(label):
                return float(label)
            raise DeadpanError(f"{label!r} is no value of {self.task}. Give a number.")
        if self.kind == "several" and isinstance(label, list) and set(label) <= set(self.values):
            return sorted(set(label))
        if self.kind == "classes" and label in self.values:
            return next(value for value in self.values if value == label)
        raise DeadpanError(f"{label!r} is no label of {self.task}. Choose from {', '.join(map(str, self.values))}.")


def _class_keys(names: Collection[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """Gives each class a key. It keeps the one that it had, since labellers' fingers have learned it."""
    keys = {name: earlier[name] for name in names if name in earlier}
    new = sorted(set(names) - set(keys))
    free = [key for key in CLASS_KEYS if key not in earlier.values()]
    if all(name in free for name in new):  # as for ratings from 1 to 5
        return keys | {name: name for name in new}
    return keys | dict(zip(new, [*free, *[""] * len(new)], strict=False))


def label_scheme(
    task: str,
    labels: Sequence[Any],
    extra_classes: Sequence[str] = (),
    several: bool = False,
    earlier_keys: Mapping[str, str] | None = None,
) -> LabelScheme:
    """Infers a task's scheme from the labels that exist so far, which may be none.

    `earlier_keys` are the classes that were last labelled with. Those that no line has stay, unless there are
    `extra_classes` to take their place.
    """
    if any(isinstance(label, float) for label in labels):
        return LabelScheme(task, "number", [])
    if task in BINARY_NAMES:
        binary = [LabelClass(value, name, str(value)) for value, name in enumerate(BINARY_NAMES[task])]
        return LabelScheme(task, "classes", binary)
    several |= any(isinstance(label, list) for label in labels)
    names = {str(name) for label in labels for name in (label if isinstance(label, list) else [label])}
    names |= {cells.category(name) for name in extra_classes} or set(earlier_keys or ())
    if task in cells.SENTIMENT_TASKS:
        names |= set(cells.SENTIMENTS)
    keys = _class_keys(names, earlier_keys or {})
    in_order = sorted(keys, key=lambda name: (not keys[name], CLASS_KEYS.find(keys[name]), name))
    if all(key == name for name, key in keys.items()):
        in_order.sort()
    classes = [LabelClass(name, name, keys[name]) for name in in_order]
    return LabelScheme(task, "several" if several else "classes", classes)
