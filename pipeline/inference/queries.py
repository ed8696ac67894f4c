"""What is asked of the models, how it becomes a sample, and what the models say of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.datasets import cells
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Cut, Label, Sample
from pipeline.storage.characters import clean
from pipeline.subtitles.directions import split_directions

# What is asked of the models, and how it becomes a sample.


@dataclass(frozen=True)
class Query:
    """What to label. A `text` of None is transcribed, and so is a `context_clip` that has no `context`."""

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


def _checked_cut(clip: Path | str | None, span: Sequence[float | None] | None) -> Cut:
    """With its path made absolute."""
    path = str(Path(clip).absolute()) if clip else None
    if path and not Path(path).is_file():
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
    """Those whose words the query does not give: of the context, and then the line's."""
    if query.text is None and not query.clip:
        raise DeadpanError("there is nothing to label. Give a clip, or --text.")
    if _shares_its_clip(query) and not (query.text and query.context):
        raise DeadpanError(f"{query.clip} is both the clip and the context clip, so give --text and --context.")
    cuts = [] if query.context else _context_cuts(query)
    if not all(cut.clip for cut in cuts):
        raise DeadpanError("a context turn has neither a clip nor its words. Give them with --context.")
    return [*cuts, _line_cut(query)] if query.text is None else cuts


def _spoken(text: str) -> str:
    """Without directions like [laughs], as a dataset's lines are read."""
    spoken, _ = split_directions(clean(text))
    return spoken or clean(text)


def sample_of(query: Query, id_: str, transcripts: Sequence[str]) -> Sample:
    """There is a transcript for each of its `cuts_to_transcribe`."""
    line = _line_cut(query)
    context_cuts = _context_cuts(query)
    turns = [query.context] if isinstance(query.context, str) else query.context
    context = [_spoken(turn) for turn in turns or transcripts[: len(context_cuts)]]
    if len(context_cuts) > len(context):
        raise DeadpanError(f"{len(context)} context turns have {len(context_cuts)} cuts. Give at most one a turn.")
    text = _spoken(transcripts[-1] if query.text is None else query.text)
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
    """For a sample whose clips are named from `folder`."""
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


# What the models say of a query.

PRESENT = 0.5  # with several labels a sample, the probability from which a label counts


@dataclass(frozen=True)
class Answer:
    label: Label | list[str]  # a class, a regression's value, or the labels that are present
    probability: float | None  # of that class, where the label is one
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Prediction:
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
    """For several labels a sample, like `anger 0.81, joy 0.55`."""
    return ", ".join(f"{name} {p:.2f}" for name, p in answer.probabilities.items() if p >= PRESENT) or "none"
