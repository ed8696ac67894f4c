"""A sample, with its words and clips."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from typing_extensions import TypedDict

from pipeline.schema import Json

Label = int | float | str


@lru_cache(maxsize=4096)
def _plain_name(header: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", header).lower()).strip("_")


def column_name(header: Any) -> str:
    return _plain_name("" if header is None else str(header))


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorts numbers by their value, so that 4 comes before 12, and then words."""
    return sorted(names, key=lambda name: (not name.isdecimal(), len(name) if name.isdecimal() else 0, name))


def label_text(label: Label | list[str]) -> str:
    if isinstance(label, list):
        return ", ".join(label) or "none"
    return str(label)


class ClipFormat(TypedDict):
    """How a clip is stored. The fields of a track that it lacks are None."""

    container: str | None
    audio_codec: str | None
    sample_rate: int | None
    channels: int | None
    video_codec: str | None
    frame_size: str | None
    frame_rate: float | None


@dataclass(frozen=True)
class Word:
    index: int  # within the sample
    part: str  # context or utterance
    turn: int  # from 0; the utterance is the last turn
    text: str


@dataclass
class Cut:
    """A clip, or a span of one."""

    clip: str | None = None
    span: list[float] | None = None  # start and end, in seconds
    sha256: str | None = None


@dataclass(frozen=True)
class Recording:
    """One clip of a sample, with the words spoken in it."""

    id: str
    part: str  # context, utterance, both where they share a file, or "turn N" for a context turn with its own clip
    clip: str | None
    sha256: str | None  # None where the clip is absent or broken
    words: list[Word]
    span: list[float] | None = None

    @property
    def content(self) -> Json:
        """What decides its sound and pictures, for a cache key."""
        return {"clip": self.sha256} | ({"cut": self.span} if self.span else {})

    @property
    def key(self) -> str:
        return f"{self.id}/{self.part}"


@dataclass
class Sample:
    id: str
    utterance: str
    speaker: str = ""  # empty where unknown
    context: list[str] = field(default_factory=list)
    context_speakers: list[str] = field(default_factory=list)
    show: str = ""
    labels: dict[str, Label | list[str]] = field(default_factory=dict)  # by task; a withheld test label is absent
    valence: float | None = None  # from -1 to 1
    fold: int | None = None  # the official fold that tests this sample
    split: str | None = None  # train, valid or test
    clip: str | None = None  # relative to the dataset's folder
    clip_sha256: str | None = None
    context_clip: str | None = None
    context_clip_sha256: str | None = None
    clip_span: list[float] | None = None  # the start and end of the sample within `clip`
    context_clip_span: list[float] | None = None
    turn_clips: list[Cut] = field(default_factory=list)  # of the last context turns, in place of `context_clip`
    shared_clip: bool = False  # `clip` holds the context as well
    clip_format: ClipFormat | None = None  # None without a usable clip
    context_clip_format: ClipFormat | None = None
    clip_s: float | None = None
    other_columns: dict[str, str] = field(default_factory=dict)  # of the user's table, for breakdowns
    dialogue: str | None = None  # the same for the rows of one dialogue, where a table says so
    corpus: str | None = None  # the folder of `data.also_train` that it is from

    @property
    def speaker_key(self) -> str:
        """Who speaks, in any letter case. A show's unnamed speakers cannot be told apart, and count as one."""
        return self.speaker.casefold() or f"\n{self.show.casefold()}"

    @property
    def sarcasm(self) -> int | None:
        """Its sarcasm label, whatever the task."""
        label = self.labels.get("sarcasm")
        return label if isinstance(label, int) else None

    @property
    def tracks(self) -> set[str]:
        """Which of `audio` and `video` its usable clips have."""
        formats = [format_ for format_ in (self.clip_format, self.context_clip_format) if format_]
        has_audio = {"audio" for format_ in formats if format_["audio_codec"]}
        return has_audio | {"video" for format_ in formats if format_["video_codec"]}

    @property
    def groups(self) -> dict[str, str]:
        """What scores can be broken down by."""
        labels = {column_name(task): label_text(label) for task, label in self.labels.items()}
        return self.other_columns | labels | {"show": self.show, "speaker": self.speaker}

    @property
    def formats(self) -> str:
        """A key that is equal for samples whose clips are stored alike."""
        return json.dumps([self.clip_format, self.context_clip_format], sort_keys=True)

    @property
    def turns(self) -> list[str]:
        return [*self.context, self.utterance]

    def words(self) -> list[Word]:
        spoken = [(turn, text) for turn, line in enumerate(self.turns) for text in line.split()]
        return [
            Word(index, "context" if turn < len(self.context) else "utterance", turn, text)
            for index, (turn, text) in enumerate(spoken)
        ]

    def recordings(self, by_turn: bool = True) -> list[Recording]:
        """Returns its clips with their words. Together they hold each word once, in order."""
        words = self.words()
        if self.shared_clip:
            return [Recording(self.id, "both", self.clip, self.clip_sha256, words, self.clip_span)]
        turn_cuts = dict(enumerate(self.turn_clips, len(self.context) - len(self.turn_clips))) if by_turn else {}
        cuts = {
            "context": Cut(self.context_clip, self.context_clip_span, self.context_clip_sha256),
            **{f"turn {turn}": cut for turn, cut in turn_cuts.items()},
            "utterance": Cut(self.clip, self.clip_span, self.clip_sha256),
        }
        spoken: dict[str, list[Word]] = {}
        for word in words:
            spoken.setdefault(f"turn {word.turn}" if word.turn in turn_cuts else word.part, []).append(word)
        return [
            Recording(self.id, part, cut.clip, cut.sha256, spoken[part], cut.span)
            for part, cut in cuts.items()
            if part in spoken
        ]

    @property
    def context_cuts(self) -> list[Cut]:
        """The context's clips: one for the whole of it, or one for each of its last turns."""
        return self.turn_clips or ([Cut(self.context_clip, self.context_clip_span)] if self.context_clip else [])

    @context_cuts.setter
    def context_cuts(self, cuts: list[Cut]) -> None:
        if len(cuts) == 1:
            self.context_clip = cuts[0].clip
            self.context_clip_span = cuts[0].span
        elif any(cut.clip for cut in cuts):
            self.turn_clips = cuts

    def repeat_as_context(self) -> None:
        """Makes the line its own context, as CUCI-Net does for datasets without dialogue (Appendix B)."""
        self.context = [self.utterance]
        self.context_speakers = [self.speaker]
        self.context_clip = self.clip
        self.context_clip_sha256 = self.clip_sha256
        self.context_clip_span = self.clip_span
