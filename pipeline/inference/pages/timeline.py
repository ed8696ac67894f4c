"""The page that shows an episode's predictions over time."""

import math
import os
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from urllib.parse import quote

from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Answer, Prediction, Query, present_labels
from pipeline.reports.document import Notice, to_html
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Label, label_text

COLOURS = ("#1f77b4", "#d95f02", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf")
GREY = "#b4bac4"
TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
MOST_TICKS = 10
NO_CLASS = -1  # the kind of a bar that stands for none of the classes


@dataclass(frozen=True)
class TimedLine:
    query: Query
    prediction: Prediction
    label: Label | list[str] | None  # as its table gives it


@dataclass(frozen=True)
class Bar:
    kind: int  # the number of its colour
    height: float
    text: str


@dataclass(frozen=True)
class Row:
    start: float
    end: float
    speaker: str
    text: str
    heard: bool
    warnings: list[str]
    label: Bar | None
    bars: list[Bar]  # by model


@dataclass(frozen=True)
class Episode:
    name: str
    url: str
    length_s: float
    ticks_s: range
    rows: list[Row]


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def _meaning_of_height(dataset: Dataset) -> str:
    if not dataset.classes:
        return "size of the predicted value"
    if dataset.multi_label:
        return "probability of the likeliest label"
    return f"probability of {dataset.task}" if dataset.classes == [0, 1] else "probability of the predicted class"


def _kinds(dataset: Dataset) -> list[str]:
    """Returns what each colour of the bars means."""
    if not dataset.classes:
        return ["negative", "positive"]
    return ["no", "yes"] if dataset.classes == [0, 1] else list(map(str, dataset.classes))


def _label_bar(label: Label | list[str], dataset: Dataset, largest: float) -> Bar:
    if not dataset.classes and isinstance(label, int | float):
        return Bar(int(label >= 0), abs(label) / largest, f"{label:.2f}")
    classes = dataset.classes or []
    known = [name for name in (label if isinstance(label, list) else [label]) if name in classes]
    if not known:
        return Bar(NO_CLASS, 1, label_text(label))
    kind = classes.index(known[0])
    return Bar(kind, 1, label_text(label) if isinstance(label, list) else _kinds(dataset)[kind])


def _answer_bar(answer: Answer, dataset: Dataset, largest: float) -> Bar:
    if not dataset.classes:
        return _label_bar(answer.label, dataset, largest)
    probabilities = list(answer.probabilities.values())
    highest = max(probabilities)
    kind = probabilities.index(highest)
    if dataset.multi_label:
        return Bar(kind if answer.label else NO_CLASS, highest, present_labels(answer))
    if dataset.classes == [0, 1]:
        return Bar(kind, probabilities[1], f"{probabilities[1]:.2f}")
    return Bar(kind, highest, f"{answer.label} {highest:.2f}")


def _largest_value(lines: list[TimedLine]) -> float:
    """Returns the value of a regression that fills a strip's whole height."""
    answers = [answer.label for line in lines for answer in line.prediction.models.values()]
    values = [*answers, *(line.label for line in lines)]
    return max((abs(value) for value in values if isinstance(value, int | float)), default=0) or 1


def _episode(clip: Path, rows: list[Row], folder: Path) -> Episode:
    length_s = max(row.end for row in rows)
    step_s = next((step for step in TICKS_S if length_s / step <= MOST_TICKS), math.ceil(length_s / MOST_TICKS))
    return Episode(
        name=clip.name,
        url="./" + quote(Path(os.path.relpath(clip.absolute(), folder.absolute())).as_posix()),
        length_s=length_s,
        ticks_s=range(0, math.ceil(0.96 * length_s), step_s),
        rows=sorted(rows, key=lambda row: row.start),
    )


def timeline(title: str, lines: list[TimedLine], predictor: Predictor, folder: Path) -> str:
    """Returns the page. It links to the videos from `folder`, into which it will be written."""
    dataset = predictor.dataset
    largest = _largest_value(lines)
    by_clip = defaultdict(list)
    for line in lines:
        prediction = line.prediction
        if line.query.clip and prediction.start is not None and prediction.end is not None:
            row = Row(
                start=prediction.start,
                end=prediction.end,
                speaker=line.query.speaker,
                text=prediction.text,
                heard=prediction.transcribed,
                warnings=[warning for warning in prediction.warnings if warning not in predictor.warnings],
                label=None if line.label is None else _label_bar(line.label, dataset, largest),
                bars=[_answer_bar(answer, dataset, largest) for answer in prediction.models.values()],
            )
            by_clip[Path(line.query.clip)].append(row)
    notices = list(predictor.warnings)
    if untimed := len(lines) - sum(map(len, by_clip.values())):
        notices.append(f"{untimed} lines have no span, and are not shown.")
    height = _meaning_of_height(dataset)
    is_one_class = dataset.classes and not dataset.multi_label
    return to_html(
        "timeline.html",
        title,
        [Notice(text) for text in notices],
        episodes=[_episode(clip, rows, folder) for clip, rows in by_clip.items()],
        models=[model.info.title for model in predictor.ensembles.values()],
        height=height,
        cells=height if is_one_class else dataset.task,
        kinds=list(zip(_kinds(dataset), cycle(COLOURS))),
        grey=GREY,
        clock=clock,
    )
