"""Make a table to label from episodes and their subtitles. Whisper transcribes what has none."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pipeline.commands.options import (
    Columns,
    ContextTurns,
    Encoding,
    Language,
    Subtitles,
    Track,
    Transcribe,
    Whisper,
)
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora.own_table import holds_class_folders, read_unlabelled
from pipeline.datasets.corpora.own_table.roles import BY_WHISPER, TEXT_SOURCE
from pipeline.datasets.episodes import SubtitleSource, to_row
from pipeline.datasets.read_options import Reading, from_options
from pipeline.datasets.source import DatasetFolder, Source
from pipeline.datasets.tables import TABLE_SUFFIXES
from pipeline.datasets.tables.column_names import OTHER_TASKS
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
    """By the sample's position. A row that states its language is transcribed in it."""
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


def _from_table(path: Path, finder: LineFinder, reading: Reading) -> Rows:
    """Its rows as they are, with the text filled in where it is missing."""
    source = Source(path, "", reading)
    pairs = read_unlabelled(source, keeps_columns=True)
    transcripts = _missing_texts([sample for _, sample in pairs], source.folder, finder)
    rows = Rows()
    silent = []
    for position, (entry, _) in enumerate(pairs):
        headers = source.used_tables[entry.table].headers
        text_column = entry.row.names.get("text", "text")
        cells: dict[str, object] = {TEXT_SOURCE: "given"}
        cells |= {name: getattr(cell, "shown", cell) for name, cell in entry.written.cells.items()}
        if transcript := transcripts.get(position):
            cells[text_column] = transcript.text
            cells[TEXT_SOURCE] = BY_WHISPER
            cells[LANGUAGE] = cells.get(LANGUAGE) or transcript.language
            if not transcript.text:
                silent.append(entry.row.where)
        added = [name for name in (text_column, TEXT_SOURCE, LANGUAGE) if name in cells]
        rows.append({headers.get(name, name): cells.get(name) for name in (*headers, *added)})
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


def _default_output(paths: list[Path], is_table: bool) -> Path:
    first = paths[0]
    if first.is_dir():
        return first / "lines.csv"
    if is_table:
        return first.with_name(f"{first.stem}-transcribed.csv")
    return first.with_suffix(".csv") if len(paths) == 1 else first.with_name("lines.csv")


def lines(paths: list[Path], output: Path | None, finder: LineFinder, reading: Reading) -> None:
    is_table = any(path.suffix.lower() in TABLE_SUFFIXES for path in paths)
    if len(paths) == 1 and paths[0].is_dir():
        is_table = holds_class_folders(paths[0])  # whose names are the labels
    output = output or _default_output(paths, is_table)
    if output.suffix.lower() != ".csv":
        raise DeadpanError(f"--output is {output}. Give a name that ends in .csv.")
    if output.exists():
        raise DeadpanError(f"{output} exists, and may hold your labels. Name another file with --output.")
    table_folder = paths[0] if paths[0].is_dir() else paths[0].parent
    if is_table and (len(paths) > 1 or output.parent.resolve() != table_folder.resolve()):
        raise DeadpanError("a table's paths start from its folder. Give one table, and an --output beside it.")
    if is_table and finder.transcribe and paths[0].is_file():
        raise DeadpanError("--transcribe is for videos. In a table, empty the texts that Whisper should fill in.")
    if is_table and (finder.subtitles.file or finder.subtitles.track or finder.subtitles.styles):
        raise DeadpanError("--subtitles, --track and --style are for videos. Leave them away for a table.")
    if reading.mapped and not is_table:
        raise DeadpanError("--column is for a table. Leave it away for videos.")
    rows = _from_table(paths[0], finder, reading) if is_table else _from_videos(_videos(paths), finder, output.parent)
    header = list(dict.fromkeys(name for row in rows for name in row))
    if any(name in OTHER_TASKS for name in header) and not is_table and not any(row["label"] for row in rows):
        header.remove("label")  # a tier holds the labels already
    text = csv_text([header, *([row.get(name) for name in header] for row in rows)])
    write_bytes(output, text.encode("utf-8-sig"))  # without the mark, Excel takes it for Western text
    _print_summary(output, rows)


def command(
    paths: Annotated[list[Path], Argument(help="Videos or folders of them; or a table whose clips lack their text.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: a CSV file beside the videos.")] = None,
    subtitles: Subtitles = None,
    track: Track = None,
    transcribe: Transcribe = False,
    context_turns: ContextTurns = 3,
    whisper: Whisper = WHISPER,
    language: Language = None,
    style: Annotated[list[str] | None, Option(help="A style of ASS subtitles that is dialogue. Repeat it.")] = None,
    column: Columns = None,
    encoding: Encoding = "auto",
) -> None:

    source = SubtitleSource(subtitles, track, encoding, style or ())
    finder = LineFinder(source, transcribe, whisper, context_turns, language_option(language))
    lines(paths, output, finder, from_options(column, encoding))
