"""Make a table to label from episodes and their subtitles. Whisper transcribes what has none."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pipeline.commands.options import (
    ContextTurns,
    Language,
    Subtitles,
    Track,
    Transcribe,
    Whisper,
    with_reading_options,
)
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora.own_table import holds_class_folders, read_unlabelled
from pipeline.datasets.corpora.own_table.roles import BY_WHISPER
from pipeline.datasets.description import DESCRIPTION, read_description
from pipeline.datasets.episodes import SubtitleSource, to_row
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import DatasetFolder, Source
from pipeline.datasets.tables import TABLE_SUFFIXES
from pipeline.datasets.tables.column_names import OTHER_TASKS
from pipeline.datasets.tables.table import TEXT_SOURCE
from pipeline.inference import WHISPER
from pipeline.inference.episode_lines import LineFinder
from pipeline.messages.errors import DeadpanError, listing, shortened, warn
from pipeline.messages.progress import progress
from pipeline.schema.languages import ENGLISH, LANGUAGE, language_code, language_name, language_option
from pipeline.schema.sample import Sample
from pipeline.storage.files import csv_text, write_bytes

if TYPE_CHECKING:
    from pipeline.inference.transcribe import Transcript

Rows = list[dict[str, object]]

FOR_SUBTITLES = ("encoding", "keep_text")  # of the reading settings


def _videos(paths: list[Path]) -> list[Path]:
    found = []
    for path in paths:
        files = [file for file in DatasetFolder(path).files if is_media(file.name)] if path.is_dir() else [path]
        if not files:
            raise DeadpanError(f"{path} holds no video or sound file. Correct the path.")
        found += files
    return list(dict.fromkeys(found))


def _from_videos(videos: list[Path], finder: LineFinder, folder: Path) -> Rows:
    if finder.subtitles.file and len(videos) > 1:
        raise DeadpanError("--subtitles is for one video. Name each file after its video, like a.srt for a.mkv.")
    stems = Counter(video.stem for video in videos)
    names = {video: video.stem if stems[video.stem] == 1 else f"{video.stem}-{n}" for n, video in enumerate(videos, 1)}
    found = finder.find_all(names)
    silent = [video for video, samples in found.samples.items() if not samples]
    problems = found.problems + [f"{video} has no subtitles, and no speech was heard in it." for video in silent]
    rows = [to_row(sample, folder) for video in videos for sample in found.samples.get(video, ())]
    if not rows:
        raise DeadpanError("\n  ".join(shortened(list(dict.fromkeys(problems)))))
    if problems:
        left_out = sum(not found.samples.get(video) for video in videos)
        warn(listing(f"{left_out} of the {len(videos)} files are left out:", shortened(problems)))
    return rows


def _missing_texts(samples: list[Sample], folder: Path, finder: LineFinder) -> dict[int, "Transcript"]:
    """Transcribes the samples without a text, each in the language that its row states. The keys are positions."""
    by_language = defaultdict(list)
    for position, sample in enumerate(samples):
        if not sample.utterance and sample.clip:
            by_language[language_code(sample.other_columns.get(LANGUAGE, "")) or finder.language].append(position)
    transcripts: dict[int, Transcript] = {}
    for language, positions in by_language.items():
        from pipeline.inference.transcribe import clip_sound

        shown = progress(positions, "transcribing", len(positions), "row", after_s=2)
        waves = (clip_sound(folder / str(samples[n].clip), samples[n].clip_span).wave for n in shown)
        transcriber = replace(finder.transcriber, language=language)
        transcripts.update(zip(positions, transcriber.transcripts(waves), strict=True))
    return transcripts


def _from_table(source: Source, finder: LineFinder) -> Rows:
    """Returns the table's rows as they are, with the text filled in where it is missing."""
    pairs = read_unlabelled(source, keeps_columns=True)
    transcripts = _missing_texts([sample for _, sample in pairs], source.folder, finder)
    rows = Rows()
    silent = []
    for position, (entry, sample) in enumerate(pairs):
        headers = source.used_tables[entry.table].headers
        text_column = entry.row.names.get("text", "text")
        for written in entry.written.votes or [entry.written]:
            cells: dict[str, object] = {TEXT_SOURCE: "given"}
            cells |= {name: getattr(cell, "shown", cell) for name, cell in written.cells.items()}
            if transcript := transcripts.get(position):
                cells[text_column] = transcript.text
                cells[TEXT_SOURCE] = BY_WHISPER
                cells[LANGUAGE] = cells.get(LANGUAGE) or transcript.language
            elif entry.row.is_empty("text"):
                cells[text_column] = sample.utterance  # from a file with the clip's name
            added = [name for name in (text_column, TEXT_SOURCE, LANGUAGE) if name in cells]
            rows.append({headers.get(name, name): cells.get(name) for name in (*headers, *added)})
        if position in transcripts and not transcripts[position].text:
            silent.append(entry.row.where)
    if silent:
        heading = f"no speech was heard for {len(silent)} rows; write their text, or remove them:"
        warn(listing(heading, shortened(silent)))
    return rows


def _print_summary(output: Path, rows: Rows) -> None:
    heard = sum(row.get(TEXT_SOURCE) == BY_WHISPER for row in rows)
    print(f"{output}: {len(rows)} lines" + (f", of which Whisper transcribed {heard}; check those" if heard else ""))
    languages = Counter(language_code(str(row.get(LANGUAGE) or "")) for row in rows)
    if languages.keys() - {ENGLISH, None}:
        counts = ", ".join(f"{count} in {language_name(code)}" for code, count in languages.most_common() if code)
        print(f"Lines: {counts}. If that is wrong, give --language. The default encoders know only English: see")
        print('"Other languages" in docs/episodes.md.')


def _named_table(paths: list[Path], reading: Reading) -> Path | None:
    """Returns the table whose texts are to be filled in, or a folder of class folders. Returns None for videos."""
    first = paths[0]
    if len(paths) == 1 and first.is_dir():
        if len(reading.files) > 1:
            raise DeadpanError("`deadpan lines` fills in one table at a time. Give one --file.")
        if reading.files:
            return first / reading.files[0].partition("#")[0]
        return first if holds_class_folders(first, reading) else None
    suffixes = (*TABLE_SUFFIXES, ".txt")
    return next((path for path in paths if path.suffix.lower() in suffixes), None)


def _default_output(paths: list[Path], table: Path | None) -> Path:
    first = table or paths[0]
    if first.is_dir():
        return first / "lines.csv"
    if table:
        return table.with_name(f"{table.stem}-transcribed.csv")
    return first.with_suffix(".csv") if len(paths) == 1 else first.with_name("lines.csv")


def _check_options_for_a_table(table: Path, paths: list[Path], output: Path, finder: LineFinder) -> None:
    if len(paths) > 1 or output.parent.resolve() != (table if table.is_dir() else table.parent).resolve():
        raise DeadpanError("a table's paths start from its folder. Give one table, and an --output beside it.")
    if finder.transcribe and table.is_file():
        raise DeadpanError("--transcribe is for videos. In a table, empty the texts that Whisper should fill in.")
    if finder.subtitles.file or finder.subtitles.track or finder.subtitles.styles:
        raise DeadpanError("--subtitles, --track and --style are for videos. Leave them away for a table.")


def _subtitle_settings(path: Path, reading: Reading) -> Reading:
    """Returns the settings that hold for subtitles, from the options or else from the folder's description."""
    if for_tables := Reading(**{n: v for n, v in reading.stated().items() if n not in FOR_SUBTITLES}).for_a_shell():
        raise DeadpanError(f"{for_tables[0].split()[0]} is for a table. Leave it away for videos.")
    return (read_description(path) or Reading()).overridden(reading.stated())


@with_reading_options
def command(
    paths: Annotated[list[Path], Argument(help="Videos or folders of them; or a table whose clips lack their text.")],
    reading: Reading,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: a CSV file beside the videos.")] = None,
    subtitles: Subtitles = None,
    track: Track = None,
    transcribe: Transcribe = False,
    context_turns: ContextTurns = 3,
    whisper: Whisper = WHISPER,
    language: Language = None,
    style: Annotated[list[str] | None, Option(help="A style of ASS subtitles that is dialogue. Repeat it.")] = None,
) -> None:
    table = _named_table(paths, reading)
    output = output or _default_output(paths, table)
    if output.suffix.lower() != ".csv":
        raise DeadpanError(f"--output is {output}. Give a name that ends in .csv.")
    if output.exists():
        raise DeadpanError(f"{output} exists, and may hold your labels. Name another file with --output.")
    settings = reading if table else _subtitle_settings(paths[0], reading)
    source = SubtitleSource(subtitles, track, settings.encoding, style or (), bool(settings.keep_text))
    finder = LineFinder(source, transcribe, whisper, context_turns, language_option(language))
    if table:
        _check_options_for_a_table(table, paths, output, finder)
        # Labels are copied as they are written, so nothing that is said about them matters.
        rows = _from_table(Source(paths[0], "", reading.overridden({"columns": {"label": None}})), finder)
    else:
        rows = _from_videos(_videos(paths), finder, output.parent)
    header = list(dict.fromkeys(name for row in rows for name in row))
    if any(name in OTHER_TASKS for name in header) and not table and not any(row["label"] for row in rows):
        header.remove("label")  # a tier holds the labels already
    text = csv_text([header, *([row.get(name) for name in header] for row in rows)])
    write_bytes(output, text.encode("utf-8-sig"))  # without the mark, Excel takes it for Western text
    _print_summary(output, rows)
    if (description := read_description(output)) and description.files:
        print(f"{DESCRIPTION} names other files as the dataset. To use this table, put it under `files` there.")
