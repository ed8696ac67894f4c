"""Label a clip, or every line of an episode or a table, with the trained models or the starter model."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline import starter
from pipeline.commands.options import (
    AsJson,
    Context,
    ContextClip,
    ContextSpeakers,
    ContextTurns,
    End,
    From,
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
    with_reading_options,
)
from pipeline.commands.page_files import HEAD_BYTES, page_path
from pipeline.datasets import cells
from pipeline.datasets.corpora.own_table import read_unlabelled
from pipeline.datasets.corpora.own_table.labelling import Pairs
from pipeline.datasets.corpora.own_table.roles import BY_WHISPER, TEXT_SOURCE
from pipeline.datasets.episodes import SubtitleSource
from pipeline.datasets.label_column import LabelColumn
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import Source
from pipeline.datasets.tables import TABLE_SUFFIXES
from pipeline.inference import WHISPER
from pipeline.inference.episode_lines import LineFinder
from pipeline.inference.pages.timeline import TimedLine, clock, timeline
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Answer, Prediction, Query, present_labels, query_of
from pipeline.inference.table_queries import ERROR, TableRow, answers_table, name_by_clip, rows_of_file, warn_of_rows
from pipeline.messages.errors import DeadpanError, warn
from pipeline.reports.wording import counted
from pipeline.schema.dataset import Dataset
from pipeline.schema.languages import language_option
from pipeline.schema.sample import Sample
from pipeline.storage.files import csv_text, write_text
from pipeline.storage.workspace import Workspace

FOR_ANY_TEXT = ("encoding", "keep_text")  # the reading options that subtitles have too


def _attach_labels(pairs: Pairs, dataset: Dataset, reading: Reading, table: Path) -> None:
    """Gives the samples the table's labels. They are only shown, so a cell that is no label stays as it is."""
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
    source = Source(path, dataset.task if with_labels else "", reading)
    pairs = read_unlabelled(source)
    for entry, sample in pairs:
        name_by_clip(entry, sample)
    if with_labels and any(not entry.row.is_empty(dataset.task) for entry, _ in pairs):
        _attach_labels(pairs, dataset, source.reading, path)
    return [sample for _, sample in pairs]


def _find_lines(query: Query, finder: LineFinder) -> list[Sample] | None:
    """Returns the lines of an episode, or None where the query is one line."""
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
    """Describes an answer, with the probability that the timeline shows."""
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


def _require_own_csv(path: Path) -> None:
    """Refuses to replace any file but an earlier table of answers."""
    if path.exists():
        with path.open("rb") as file:
            header = file.readline(HEAD_BYTES).strip()
        if not (header.startswith(b"id,text,") and header.endswith(f",{ERROR}".encode())):
            raise DeadpanError(f"{path} exists, and `deadpan predict` did not write it. Give another name with -o.")


def _write_csv(path: Path, rows: list[TableRow], predictor: Predictor) -> None:
    """Writes what `Predictor.predict_table` returns, after each line's id, text and times."""
    outcomes = predictor.predict_rows(rows)
    lines = [found if isinstance(found, Prediction) else row.query for row, found in zip(rows, outcomes, strict=True)]
    ids = [row.query.id or line.id for row, line in zip(rows, lines, strict=True)]
    table = answers_table(outcomes, ids, list(predictor.ensembles), predictor.dataset)
    if any(row.query.start is not None for row in rows):
        table.insert(0, "end", [row.query.end for row in rows])
        table.insert(0, "start", [row.query.start for row in rows])
    table.insert(0, "text", [line.text for line in lines])
    filled = table.astype(object).where(table.notna(), None)
    write_text(path, csv_text([["id", *table.columns], *filled.itertuples(name=None)]))
    warn_of_rows(outcomes, ids)
    answered = sum(isinstance(outcome, Prediction) for outcome in outcomes)
    if rows and not answered:
        raise DeadpanError(f"no row could be answered, as {path} says. The first cause: {outcomes[0]}")
    print(f"Wrote {path}, with {counted(answered, 'answered line')}.")


def predict(
    predictor: Predictor, query: Query, finder: LineFinder, reading: Reading, output: Path | None, as_json: bool
) -> None:
    path = Path(query.clip or "")
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    if is_table and (query != Query(query.clip) or finder.subtitles.file or finder.subtitles.track):
        raise DeadpanError(f"{query.clip} is a table, so put the text, speakers, context and spans in its columns.")
    of_tables = Reading(**{name: value for name, value in reading.stated().items() if name not in FOR_ANY_TEXT})
    if of_tables.stated() and not is_table:
        raise DeadpanError(f"{of_tables.as_options()[0].partition('=')[0]} is for a table. Leave it away for a clip.")
    if output and output.suffix.lower() == ".csv":
        if as_json:
            raise DeadpanError(f"--json prints the answers, and -o writes them to {output}. Give one of the two.")
        _require_own_csv(output)
        if is_table:
            return _write_csv(output, rows_of_file(path, reading), predictor)
        lines = [query_of(sample, Path()) for sample in _find_lines(query, finder) or ()] or [query]
        return _write_csv(output, [TableRow(line, None) for line in lines], predictor)
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise DeadpanError(f"--output is {output}. Give a name that ends in .csv for a table, or in .html.")

    page = output and page_path(output, "predict", path.stem)
    samples = _read_table(path, reading, predictor.dataset, bool(page)) if is_table else _find_lines(query, finder)
    folder = path.parent if is_table else Path()
    queries = [query] if samples is None else [query_of(sample, folder) for sample in samples]
    if page and all(line.start is None for line in queries):
        raise DeadpanError("a timeline needs lines with times, and these have none. Use -o NAME.csv, or `explain`.")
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
        write_text(
            page, timeline(path.name, list(map(TimedLine, queries, predictions, labels)), predictor, page.parent)
        )
        print(f"The timeline is in {page}", file=sys.stderr)
    return None


def _default_pack(trust: bool) -> str | None:
    """Names the starter model if this folder is no project and has no models."""
    here = Workspace.at(Path())
    return None if trust or here.is_project or any(here.runs.glob("*/run.json")) else starter.NAME


@with_reading_options
def command(
    reading: Reading,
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
    output: Annotated[Path | None, Option("--output", "-o", help="NAME.csv, or NAME.html for the timeline.")] = None,
    language: Language = None,
    style: Annotated[list[str] | None, Option(help="A style of ASS subtitles that is dialogue. Repeat it.")] = None,
    from_: From = None,
    trust: Trust = False,
) -> None:
    trained = project_or_pack(_default_pack(trust) if from_ is None else from_, trust)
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
    predictor = Predictor(trained, model, fold, whisper=whisper, language=language)
    if reading.keep_text is not None:
        predictor.keep_text = reading.keep_text
    reading = reading.overridden({"keep_text": predictor.keep_text})
    source = SubtitleSource(subtitles, track, reading.encoding, style or (), predictor.keep_text)
    finder = LineFinder(source, transcribe, whisper, context_turns, language_option(language))
    predict(predictor, query, finder, reading, output, as_json)
