"""What the explain page opens with: each model's answer, and how it changes when an input is taken away."""

from dataclasses import dataclass

import numpy as np

from pipeline.inference.pages import BINARY_NAMES
from pipeline.inference.queries import PRESENT, answer_of
from pipeline.reports.document import Table, WithAside
from pipeline.reports.wording import joined
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Label, label_text

INPUT_NAMES = {"text": "the words", "audio": "the sound", "video": "the picture", "context": "the context"}
LEAST_CHANGE = 0.01


def label_name(label: Label | list[str], dataset: Dataset) -> str:
    if isinstance(label, int) and dataset.task in BINARY_NAMES:
        return BINARY_NAMES[dataset.task][label]
    return f"{label:.2f}" if isinstance(label, float) else label_text(label)


@dataclass(frozen=True)
class Verdict:
    """One model's answer. `outputs` has a row for the whole line, and then one for each input in `removed`."""

    model: str
    dataset: Dataset
    outputs: np.ndarray
    removed: list[str]
    label: Label | list[str] | None  # the dataset's

    @property
    def _answer(self) -> Label | list[str]:
        return answer_of(self.outputs[0].tolist(), self.dataset).label

    @property
    def answer(self) -> str:
        return label_name(self._answer, self.dataset)

    @property
    def mark(self) -> str:
        """`right` or `wrong`, or nothing for a regression or a line without a label."""
        if self.label is None or not self.dataset.classes:
            return ""
        given, answered = (set(each) if isinstance(each, list) else {each} for each in (self.label, self._answer))
        return "right" if given == answered else "wrong"

    @property
    def _shown(self) -> list[int]:
        """The outputs that get a number: the second of two classes, else the likeliest, or each present label."""
        if self.dataset.classes == [0, 1]:
            return [1]
        present = np.flatnonzero(self.outputs[0] >= PRESENT).tolist() if self.dataset.multi_label else []
        return present or [int(self.outputs[0].argmax())]

    def _meaning(self, output: int) -> str:
        if not self.dataset.classes:
            return self.dataset.task
        return f"probability of “{label_name(self.dataset.classes[output], self.dataset)}”"

    @property
    def probabilities(self) -> list[str]:
        shown = self._shown if self.dataset.classes else []
        return [f"{self._meaning(output)} {self.outputs[0, output]:.2f}" for output in shown]

    @property
    def weightiest(self) -> str | None:
        """The input whose removal moves the answer most, if any moves it."""
        changes = np.abs(self.outputs[1:, self._shown] - self.outputs[0, self._shown]).max(1)
        return INPUT_NAMES[self.removed[changes.argmax()]] if changes.max(initial=0) >= LEAST_CHANGE else None

    def columns(self) -> dict[str, list[str]]:
        """Returns its columns of the table, by their headings. A change is that of the numbers as they are shown."""
        columns: dict[str, list[str]] = {}
        for output in self._shown:
            whole, *others = (f"{value:.2f}" for value in self.outputs[:, output])
            changed = [f"{value} ({float(value) - float(whole):+.2f})" for value in others]
            columns[WithAside(self.model, self._meaning(output))] = [whole, *changed]
        return columns


def _what_mattered(verdicts: list[Verdict]) -> str:
    if not verdicts[0].removed:
        return ""
    by_input: dict[str | None, list[str]] = {}
    for verdict in verdicts:
        by_input.setdefault(verdict.weightiest, []).append(verdict.model)
    unmoved = by_input.pop(None, [])
    if verdicts[0].removed == ["context"]:  # the models read one modality, which cannot be taken away
        moved = [f"The context matters to {joined(models)}." for models in by_input.values()]
        return " ".join([*moved, f"The line alone decides for {joined(unmoved)}."] if unmoved else moved)
    sentences = []
    if len(by_input) == 1 and not unmoved:
        sentences.append(f"What mattered most was {next(iter(by_input))}.")
    elif by_input:
        parts = [f"{name} for {joined(models)}" for name, models in by_input.items()]
        sentences.append(f"What mattered most was {', and '.join(parts)}.")
    if unmoved:
        sentences.append(f"No single input makes a difference to {joined(unmoved)}.")
    return " ".join(sentences)


def headline(verdicts: list[Verdict]) -> str:
    """Says what each model answered, whether it was right, and what mattered most."""
    by_answer: dict[tuple[str, str], list[str]] = {}
    for verdict in verdicts:
        by_answer.setdefault((verdict.answer, verdict.mark), []).append(verdict.model)
    first = verdicts[0]
    clauses = []
    for (answer, mark), models in by_answer.items():
        verb = "says" if len(models) == 1 else "say"
        clause = f"{joined(models)} {verb} “{answer}”" if first.dataset.classes else f"{joined(models)} {verb} {answer}"
        clauses.append(f"{clause}, which is {mark}" if mark else clause)
    answers = "; ".join(clauses)
    if first.label is not None and not first.dataset.classes:
        answers += f". The label is {label_name(first.label, first.dataset)}"
    return f"{answers}. {_what_mattered(verdicts)}".strip()


def removal_table(verdicts: list[Verdict]) -> Table:
    columns = {heading: cells for verdict in verdicts for heading, cells in verdict.columns().items()}
    inputs = ["Everything", *(f"Without {name}" for name in verdicts[0].removed)]
    return Table(["Input", *columns], list(zip(inputs, *columns.values(), strict=True)))
