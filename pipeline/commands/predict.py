"""Label a clip, or every line of an episode or a table, with the trained models."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import (
    AsJson,
    ClipName,
    Columns,
    Context,
    ContextClip,
    ContextSpeakers,
    ContextTurns,
    Encoding,
    End,
    From,
    LabelCodes,
    Language,
    Models,
    Speaker,
    Start,
    Subtitles,
    Text,
    Track,
    Transcribe,
    Trust,
    Whisper,
    project_or_pack,
    seconds_option,
)
from pipeline.commands.page_files import page_path
from pipeline.datasets import cells
from pipeline.datasets.corpora.own_table import read_unlabelled
from pipeline.datasets.corpora.own_table.labelling import Pairs
from pipeline.datasets.corpora.own_table.roles import BY_WHISPER, TEXT_SOURCE
from pipeline.datasets.episodes import SubtitleSource
from pipeline.datasets.label_column import LabelColumn
from pipeline.datasets.read_options import Reading, from_options
from pipeline.datasets.source import Source
from pipeline.datasets.tables import TABLE_SUFFIXES
from pipeline.inference import WHISPER
from pipeline.inference.episode_lines import LineFinder
from pipeline.inference.pages.timeline import TimedLine, clock, timeline
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Answer, Prediction, Query, present_labels, query_of
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.dataset import Dataset
from pipeline.schema.languages import language_option
from pipeline.schema.sample import Sample
from pipeline.storage.files import write_text


def _attach_labels(pairs: Pairs, dataset: Dataset, reading: Reading, table: Path) -> None:
    """They are only shown, so a cell that is no label stays as it is written."""
    task = dataset.task
    reading = reading.model_copy(update={"multi_label": dataset.multi_label})
    written = [entry.row.cells.get(task) for entry, _ in pairs]
    column = LabelColumn(task, written, reading, str(table))
    for cell, (entry, sample) in zip(written, pairs, strict=True):
        if entry.row.is_empty(task):
            continue
        is_a_label = not column.is_missing(cell) and cells.parses(column.parse, cell)
        sample.labels[task] = column.parse(cell) if is_a_label else str(cell)


def _read_table(path: Path, reading: Reading, dataset: Dataset, with_labels: bool) -> list[Sample]:
    pairs = read_unlabelled(Source(path, dataset.task if with_labels else "", reading))
    for entry, sample in pairs:
        if entry.row.is_empty("id") and not entry.dialogue and sample.clip and not sample.clip_span:
            sample.id = Path(sample.clip).stem
    if with_labels and any(not entry.row.is_empty(dataset.task) for entry, _ in pairs):
        _attach_labels(pairs, dataset, reading, path)
    return [sample for _, sample in pairs]


def _find_lines(query: Query, finder: LineFinder) -> list[Sample] | None:
    """None where the query is one line."""
    is_asked_for = finder.subtitles.file or finder.subtitles.track or finder.subtitles.styles or finder.transcribe
    if not query.clip or query != Query(query.clip):
        if is_asked_for:
            raise DeadpanError(
                "--subtitles, --track, --style and --transcribe need a video, and no text, context or span."
            )
        return None
    video = Path(query.clip)
    if (samples := finder(video, video.stem, only_episodes=True)) == []:
        raise DeadpanError(f"no speech was heard in {video}. Give its words with --subtitles.")
    return samples


def _in_words(answer: Answer, task: str) -> str:
    """With the probability that the timeline shows."""
    if isinstance(answer.label, list):
        return present_labels(answer)
    if answer.probability is None:
        return f"{answer.label:.2f}"
    if task in cells.BINARY_TASKS:
        return f"{'yes' if answer.label else 'no'} (probability of {task} {answer.probabilities['1']:.2f})"
    return f"{answer.label} (probability of {answer.label} {answer.probability:.2f})"


def _show(prediction: Prediction, predictor: Predictor) -> None:
    heard = "heard " if prediction.transcribed else ""
    when = "" if prediction.start is None else f" at {clock(prediction.start)}"
    print(f'{prediction.id}{when}: {heard}"{prediction.text}"')
    if prediction.transcribed and not when:
        for turn in prediction.context:
            print(f'  after "{turn}"')
    for name, answer in prediction.models.items():
        print(f"  {predictor.ensembles[name].info.title:9} {prediction.task}: {_in_words(answer, prediction.task)}")
    for warning in prediction.warnings:
        if warning not in predictor.warnings:
            print(f"  {warning}")


def predict(
    predictor: Predictor, query: Query, finder: LineFinder, reading: Reading, page: Path | None, as_json: bool
) -> None:
    path = Path(query.clip or "")
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    page = page and page_path(page, "predict", path.stem)
    if is_table and (query != Query(query.clip) or finder.subtitles.file or finder.subtitles.track):
        raise DeadpanError(f"{query.clip} is a table, so put the text, speakers, context and spans in its columns.")
    if (reading.mapped or reading.clip_name or reading.label_codes) and not is_table:
        raise DeadpanError("--column, --clip-name and --label-code are for a table. Leave them away for a clip.")
    samples = _read_table(path, reading, predictor.dataset, bool(page)) if is_table else _find_lines(query, finder)
    folder = path.parent if is_table else Path()
    queries = [query] if samples is None else [query_of(sample, folder) for sample in samples]
    if page and all(line.start is None for line in queries):
        raise DeadpanError("--output draws lines on a timeline, and these have no times. Use `deadpan explain`.")
    if not page and not is_table and len(queries) > 1:
        page = page_path(None, "predict", path.stem)
    for warning in predictor.warnings:
        warn(warning)
    predictions = predictor.predict_many(queries)
    for number, sample in enumerate(samples or ()):
        if sample.other_columns.get(TEXT_SOURCE) == BY_WHISPER:
            predictions[number] = replace(predictions[number], transcribed=True)
    for prediction in predictions:
        if as_json:
            print(json.dumps(asdict(prediction)))
        else:
            _show(prediction, predictor)
    if page:
        labels = [sample.labels.get(predictor.dataset.task) for sample in samples] if samples else [None]
        lines = list(map(TimedLine, queries, predictions, labels))
        write_text(page, timeline(path.name, lines, predictor, page.parent))
        print(f"The timeline is in {page}", file=sys.stderr)


def command(
    clip: Annotated[Path | None, Argument(help="A clip, an episode, or a table of clips.")] = None,
    text: Text = None,
    speaker: Speaker = "",
    context: Context = None,
    context_speaker: ContextSpeakers = None,
    context_clip: ContextClip = None,
    model: Models = None,
    fold: Annotated[int | None, Option(help="Use this fold's checkpoints, not all of them.")] = None,
    whisper: Whisper = WHISPER,
    as_json: AsJson = False,
    start: Start = None,
    end: End = None,
    subtitles: Subtitles = None,
    track: Track = None,
    transcribe: Transcribe = False,
    context_turns: ContextTurns = 3,
    column: Columns = None,
    encoding: Encoding = "auto",
    output: Annotated[Path | None, Option("--output", "-o", help="The timeline. Default: predict-NAME.html.")] = None,
    language: Language = None,
    style: Annotated[list[str] | None, Option(help="A style of ASS subtitles that is dialogue. Repeat it.")] = None,
    clip_name: ClipName = None,
    label_code: LabelCodes = None,
    from_: From = None,
    trust: Trust = False,
) -> None:
    trained = project_or_pack(from_, trust)

    query = Query(
        clip=clip,
        text=text,
        speaker=speaker,
        context=context or (),
        context_speakers=context_speaker or (),
        context_clip=context_clip,
        start=seconds_option(start, "--start"),
        end=seconds_option(end, "--end"),
    )
    source = SubtitleSource(subtitles, track, encoding, style or ())
    finder = LineFinder(source, transcribe, whisper, context_turns, language_option(language))
    reading = from_options(column, encoding, clip_name=clip_name, label_codes=label_code or [])
    predictor = Predictor(trained, model, fold, whisper=whisper, language=language)
    predict(predictor, query, finder, reading, output, as_json)
