"""What is asked of the models, how it becomes a sample, and what the models say of it."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Cut, Label, Sample
from pipeline.storage.characters import clean
from pipeline.subtitles.directions import split_directions

PRESENT = 0.5  # with several labels a sample, the probability from which a label counts


def plain_value(value: Any) -> Any:
    """Returns a cell of pandas or NumPy as plain Python: None for a missing one, and a list for any sequence."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [plain_value(member) for member in value]
    if value is None or isinstance(value, str | int | Cut):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else value
    import pandas as pd

    return None if pd.isna(value) else value


def _plain_text(value: Any, field: str) -> str | None:
    value = plain_value(value)
    if isinstance(value, list | bytes | Mapping):
        raise DeadpanError(
            f"`{field}` is {str(value)[:80]}, and must be one piece of text. For several lines, use `predict_many`."
        )
    return None if value is None else str(value)


def _plain_texts(value: Any, field: str) -> list[str | None]:
    value = plain_value(value)
    if value in (None, ""):
        return []
    return [_plain_text(member, field) for member in (value if isinstance(value, list) else [value])]


def _plain_seconds(value: Any, field: str) -> float | None:
    value = plain_value(value)
    try:
        return value if value is None or isinstance(value, int | float) else cells.seconds(value)
    except ValueError as error:
        raise DeadpanError(f"`{field}` is {value!r}: {error}.") from error


@dataclass(frozen=True)
class Query:
    """What to label. A `text` of None is transcribed, and so is a `context_clip` that has no `context`.

    Any field may come straight from pandas or NumPy, and NaN stands for None.
    """

    clip: Path | str | None = None
    text: str | None = None
    speaker: str = ""
    context: Sequence[str] = ()
    context_speakers: Sequence[str] = ()
    context_clip: Path | str | None = None
    id: str = ""
    start: float | None = None  # with `end`: the line's span in `clip`, in seconds
    end: float | None = None
    context_cuts: Sequence[Cut] = ()  # in place of `context_clip`: one for the context, or one for each last turn

    def __post_init__(self) -> None:
        turns = _plain_texts(self.context, "context")
        speakers = _plain_texts(self.context_speakers, "context_speakers")
        if len(speakers) == len(turns):  # a missing turn is the padding of a table, and takes its speaker along
            speakers = [name for name, turn in zip(speakers, turns, strict=True) if turn is not None]
        plain: dict[str, Any] = {
            "text": _plain_text(self.text, "text"),
            "speaker": _plain_text(self.speaker, "speaker") or "",
            "id": _plain_text(self.id, "id") or "",
            "context": [turn for turn in turns if turn is not None] or (),
            "context_speakers": [name or "" for name in speakers] or (),
            "context_cuts": plain_value(self.context_cuts) or (),
            "start": _plain_seconds(self.start, "start"),
            "end": _plain_seconds(self.end, "end"),
        }
        for name in ("clip", "context_clip"):
            if not isinstance(getattr(self, name), Path):
                plain[name] = _plain_text(getattr(self, name), name)
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def without_clips(self) -> "Query":
        """Returns the query for models that read only text: without its clips, unless they must be transcribed."""
        if self.text is None or (not self.context and (self.context_clip or self.context_cuts)):
            return self
        return Query(None, self.text, self.speaker, self.context, self.context_speakers, id=self.id)


def as_queries(asked: Any, reads_clips: bool) -> list[Query]:
    """Makes queries of any iterable of queries, paths, or dictionaries of a `Query`'s fields.

    For models that read no clips, a string is the text, unless it names a media file.
    """
    if hasattr(asked, "columns"):
        raise DeadpanError("a DataFrame is no list of queries. Give it to `predict_table`.")
    is_many = isinstance(asked, Iterable) and not isinstance(asked, str | Mapping)
    known = [field.name for field in fields(Query)]
    queries = []
    for one in asked if is_many else [asked]:
        if isinstance(one, Query):
            queries.append(one)
        elif isinstance(one, Mapping):
            if unknown := [name for name in one if name not in known]:
                raise DeadpanError(f"a query has no field {unknown[0]!r}. Choose from {', '.join(known)}.")
            queries.append(Query(**one))
        elif reads_clips or isinstance(one, os.PathLike) or is_media(one):
            queries.append(Query(clip=one))
        else:
            queries.append(Query(text=one))
    return queries


def _checked_cut(clip: Path | str | None, span: Sequence[float | None] | None) -> Cut:
    """Returns the cut with an absolute path, and refuses a file that is absent or a span that is none."""
    path = str(Path(clip).absolute()) if clip else None
    if path and not os.path.isfile(path):  # noqa: PTH113 (a cell may be too long for a name)
        raise DeadpanError(f"{path} does not exist. Correct the path.")
    if not span:
        return Cut(path)
    start, end = span
    if not clip or start is None or end is None or not 0 <= start < end:
        raise DeadpanError(f"{list(span)} is no span of {clip or 'a clip'}. Give a clip, a start and a later end.")
    return Cut(path, [float(start), float(end)])


def _line_cut(query: Query) -> Cut:
    has_span = query.start is not None or query.end is not None
    return _checked_cut(query.clip, [query.start, query.end] if has_span else None)


def _context_cuts(query: Query) -> list[Cut]:
    if query.context_clip and query.context_cuts:
        raise DeadpanError("a query has both a context_clip and context_cuts. Give one of them.")
    if query.context_clip:
        return [_checked_cut(query.context_clip, None)]
    return [_checked_cut(cut.clip, cut.span) for cut in query.context_cuts]


def _shares_its_clip(query: Query) -> bool:
    return bool(query.clip) and _context_cuts(query) == [_line_cut(query)]


def cuts_to_transcribe(query: Query) -> list[Cut]:
    """Returns the cuts whose words the query does not give: those of the context, and then the line's."""
    if query.text is None and not query.clip:
        raise DeadpanError("there is nothing to label. Give a clip, or its text (--text).")
    if _shares_its_clip(query) and not (query.text and query.context):
        raise DeadpanError(f"{query.clip} is both the clip and the context clip, so give --text and --context.")
    cuts = [] if query.context else _context_cuts(query)
    if not all(cut.clip for cut in cuts):
        raise DeadpanError("a context turn has neither a clip nor its words. Give them with --context.")
    return [*cuts, _line_cut(query)] if query.text is None else cuts


def _spoken(text: str, keep_text: bool) -> str:
    """Takes directions like [laughs] out of a text, as out of a dataset's lines, unless it is to be kept."""
    spoken, _ = split_directions(clean(text))
    return spoken if spoken and not keep_text else clean(text)


def sample_of(query: Query, id_: str, transcripts: Sequence[str], keep_text: bool) -> Sample:
    """Makes a sample of a query, given a transcript for each of its `cuts_to_transcribe`."""
    line = _line_cut(query)
    context_cuts = _context_cuts(query)
    context = [_spoken(turn, keep_text) for turn in query.context or transcripts[: len(context_cuts)]]
    if len(context_cuts) > len(context):
        raise DeadpanError(f"{len(context)} context turns have {len(context_cuts)} cuts. Give at most one a turn.")
    text = _spoken(transcripts[-1] if query.text is None else query.text, keep_text)
    if not text or not all(context):
        raise DeadpanError("the text or a context turn is empty. Write it out, or leave its option away.")
    speakers = [cells.speaker(name) for name in query.context_speakers] or [""] * len(context)
    if len(speakers) != len(context):
        raise DeadpanError(f"{len(context)} context turns have {len(speakers)} speakers. Give one a turn, or none.")
    sample = Sample(
        id=id_,
        utterance=text,
        speaker=cells.speaker(query.speaker),
        context=context,
        context_speakers=speakers,
        clip=line.clip,
        clip_span=line.span,
        shared_clip=_shares_its_clip(query),
    )
    sample.context_cuts = context_cuts
    return sample


def query_of(sample: Sample, folder: Path) -> Query:
    """Makes a query of a sample whose clips are named from `folder`."""
    start, end = sample.clip_span or (None, None)
    return Query(
        clip=folder / sample.clip if sample.clip else None,
        text=sample.utterance or None,
        speaker=sample.speaker,
        context=sample.context,
        context_speakers=sample.context_speakers,
        id=sample.id,
        start=start,
        end=end,
        context_cuts=[Cut(cut.clip and str(folder / cut.clip), cut.span) for cut in sample.context_cuts],
    )


@dataclass(frozen=True)
class Answer:
    """What one model says of a line."""

    label: Label | list[str]  # a class, a regression's value, or the labels that are present
    probability: float | None  # of that class, where the label is one
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Prediction:
    """A line as the models got it, with the answer of each."""

    id: str
    task: str
    text: str
    context: list[str]
    transcribed: bool
    models: dict[str, Answer]
    warnings: list[str]
    start: float | None = None
    end: float | None = None


def answer_of(output: list[float], dataset: Dataset) -> Answer:
    if not dataset.classes:
        return Answer(output[0], None, {})
    probabilities = dict(zip(map(str, dataset.classes), output, strict=True))
    if dataset.multi_label:
        return Answer([name for name, p in probabilities.items() if p >= PRESENT], None, probabilities)
    highest = max(output)
    return Answer(dataset.classes[output.index(highest)], highest, probabilities)


def present_labels(answer: Answer) -> str:
    """Lists the labels that a multi-label answer has, like `anger 0.81, joy 0.55`."""
    return ", ".join(f"{name} {p:.2f}" for name, p in answer.probabilities.items() if p >= PRESENT) or "none"
