"""A video's lines: from its subtitles, or as Whisper hears them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.datasets.corpora.own_table.roles import BY_WHISPER
from pipeline.datasets.episodes import (
    DOUBTFUL_SUFFIXES,
    SubtitleSource,
    files_beside,
    find_cues,
    is_annotation_file,
    sound_language,
    to_samples,
)
from pipeline.datasets.tables.table import TEXT_SOURCE
from pipeline.media.bad_clips import MAX_CLIP_S
from pipeline.media.probing import probe
from pipeline.messages.errors import ClipError, DeadpanError, listing, shortened, warn
from pipeline.messages.progress import progress
from pipeline.schema.languages import ENGLISH, LANGUAGE
from pipeline.schema.sample import Sample
from pipeline.subtitles.spoken import annotated_lines, spoken_lines
from pipeline.subtitles.unspoken import in_one_language, without_credits

if TYPE_CHECKING:
    from pipeline.inference.transcribe import Transcriber, Transcript

ONE_LINE_S = 30  # a clip without subtitles that is no longer than this is one line


@dataclass
class FoundLines:
    samples: dict[Path, list[Sample]]  # by video
    problems: list[str]


def _length_s(video: Path) -> float:
    if not video.is_file():
        raise DeadpanError(f"{video} does not exist. Correct the path.")
    try:
        return round(probe(video, whole=False), 3)
    except ClipError as error:
        raise DeadpanError(f"{video}: {error}. Use another file.") from error


def _one_line(video: Path, name: str, transcript: "Transcript") -> list[Sample]:
    columns = {TEXT_SOURCE: BY_WHISPER, LANGUAGE: transcript.language}
    return [Sample(name, transcript.text, clip=str(video), other_columns=columns)] if transcript.text else []


def _in_language(samples: list[Sample], language: str | None) -> list[Sample]:
    if language:
        for sample in samples:
            sample.other_columns[LANGUAGE] = language
    return samples


@dataclass
class LineFinder:
    """Finds the lines of videos, with the options that `lines` and `predict` share."""

    subtitles: SubtitleSource
    transcribe: bool  # even where there are subtitles
    whisper: str
    context_turns: int
    language: str | None = None  # the code of the one that is spoken; None to find it out

    def __post_init__(self) -> None:
        if self.transcribe and (self.subtitles.file or self.subtitles.track or self.subtitles.styles):
            raise DeadpanError("--transcribe uses no subtitles. Leave it away, or --subtitles, --track and --style.")

    @cached_property
    def transcriber(self) -> "Transcriber":
        from pipeline.inference.transcribe import Transcriber
        from pipeline.runtime.devices import find_device

        return Transcriber(self.whisper, Path(), find_device("auto"), self.language)

    def _subtitled(self, video: Path, name: str, length_s: float) -> list[Sample] | None:
        """Returns the lines of a video's subtitles, or None if it has none."""
        if self.transcribe:
            return None
        notes: list[str] = []
        try:
            language = self.language or sound_language(video) or ENGLISH
            found = find_cues(video, self.subtitles, notes, language)
        except ClipError as error:
            raise DeadpanError(f"{video}: {error}. Use another file.") from error
        if not found:
            if self.subtitles.styles:
                raise DeadpanError(f"{video} has no subtitles. Name them with --subtitles, or leave --style away.")
            return None
        cues, source = found
        keep_text = self.subtitles.keep_text
        if is_annotation_file(Path(source)):
            lines = annotated_lines(cues, length_s, source, notes, keep_text)
        else:
            if not keep_text:
                cues = in_one_language(without_credits(cues, source, notes), language, source, notes)
            lines = spoken_lines(cues, length_s, source, notes, keep_text)
        for note in notes:
            warn(note)
        if not lines:
            raise DeadpanError(f"{source} has no spoken line within {video}. Use --subtitles or --transcribe.")
        return _in_language(to_samples(video, name, lines, "subtitles", self.context_turns), self.language)

    def _heard_at_length(self, video: Path, name: str, length_s: float) -> list[Sample]:
        language = self.transcriber.language_of(video, length_s)
        notes: list[str] = []
        lines = spoken_lines(self.transcriber.lines(video, length_s, language), length_s, video.name, notes)
        for note in notes:
            warn(note)
        return _in_language(to_samples(video, name, lines, BY_WHISPER, self.context_turns), language)

    def _name_unread_files(self, videos: list[Path]) -> None:
        """Warns of files that may hold subtitles, before Whisper is asked for what the user has in writing."""
        unread = [str(path) for video in videos for path in files_beside(video, DOUBTFUL_SUFFIXES)]
        if unread and not self.transcribe:
            warn(
                listing(
                    "these files are not read. If one holds subtitles, name it with --subtitles:", shortened(unread)
                )
            )

    def _hear_short_clips(self, names: Mapping[Path, str], found: FoundLines) -> None:
        from pipeline.inference.transcribe import clip_sound

        readable = []

        def waves() -> Iterator[np.ndarray]:
            for video in progress(names, "transcribing", len(names), "clip", after_s=2):
                try:
                    wave = clip_sound(video, None).wave
                except DeadpanError as error:
                    found.problems.append(str(error))
                else:
                    readable.append(video)
                    yield wave

        for position, transcript in enumerate(self.transcriber.transcripts(waves())):
            video = readable[position]
            found.samples[video] = _one_line(video, names[video], transcript)

    def find_all(self, names: Mapping[Path, str]) -> FoundLines:
        """Finds the lines of all the videos, whose `names` start the ids. Short clips are transcribed together."""
        found = FoundLines({}, [])
        lengths_s = {}  # of those without subtitles
        for video in progress(names, "reading", len(names), "file", after_s=2):
            try:
                length_s = _length_s(video)
                if samples := self._subtitled(video, names[video], length_s):
                    found.samples[video] = samples
                else:
                    lengths_s[video] = length_s
            except DeadpanError as error:
                found.problems.append(str(error))
        self._name_unread_files(list(lengths_s))
        short = {video: names[video] for video, length_s in lengths_s.items() if length_s <= ONE_LINE_S}
        for video in (video for video in lengths_s if video not in short):
            try:
                found.samples[video] = self._heard_at_length(video, names[video], lengths_s[video])
            except DeadpanError as error:
                found.problems.append(str(error))
        if short:
            try:
                self._hear_short_clips(short, found)
            except DeadpanError as error:
                found.problems.append(f"{len(short)} clips without subtitles are not transcribed: {error}")
        return found

    def __call__(self, video: Path, name: str, only_episodes: bool = False) -> list[Sample] | None:
        """Finds one video's lines. With `only_episodes`, returns None for a short file without subtitles."""
        length_s = _length_s(video)
        if samples := self._subtitled(video, name, length_s):
            return samples
        self._name_unread_files([video])
        if only_episodes and not self.transcribe and length_s <= MAX_CLIP_S:
            return None
        if length_s > ONE_LINE_S:
            return self._heard_at_length(video, name, length_s)
        return _one_line(video, name, self.transcriber.transcript(video))
