"""A sample's clips as the explain page plays them: with their words, their people, and pitch and loudness."""

import base64
import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from pipeline.config.params import Params
from pipeline.encoders.speech.prosody import FRAME_S, HOP, contours
from pipeline.encoders.weights.resolving import pinned_params
from pipeline.extraction.people import chosen_boxes, overlaps, speaker_among
from pipeline.extraction.settings import Vision
from pipeline.inference.predictor import Predictor
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import Sound, read_sound
from pipeline.media.writing import write_clip
from pipeline.messages.errors import ClipError, DeadpanError, MissingExtraError, silenced
from pipeline.messages.progress import quiet
from pipeline.reports.document import Figure
from pipeline.reports.drawing import panels
from pipeline.schema.feature_stores import Box, ClipDetections, SampledFrame, TranscriptWord
from pipeline.schema.sample import Recording, Sample
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.feature_tables import read_detections, read_words
from pipeline.storage.manifest import write_manifest
from pipeline.storage.workspace import Workspace

FPS = 24
LARGEST_PX = (960, 540)
SAME_PERSON = 0.5  # the least overlap, over their union, of two boxes around one person
ROW_S = 7
MOST_ROWS = 8
RANGE_DB = 50
PITCH = "#1f5fa8"
LOUDNESS = "#f2c9a0"


def _mark_words(ax: Axes, words: list[TranscriptWord], start_s: float, end_s: float) -> None:
    bounds = []
    middles = []
    labels = []
    for word in words:
        if word.start_s is None or word.end_s is None or word.start_s >= word.end_s:
            continue
        middle_s = (word.start_s + word.end_s) / 2
        if start_s <= middle_s < end_s:
            bounds += [word.start_s, word.end_s]
            middles.append(middle_s)
            labels.append(word.word[:20])
    ax.vlines(bounds, -RANGE_DB, 2, color="grey", linewidth=0.4)
    ax.secondary_xaxis("top").set_xticks(middles, labels, rotation=45, ha="left", rotation_mode="anchor")


def voice_plot(sound: Sound, words: list[TranscriptWord]) -> Figure | None:
    """Plots pitch and loudness under the words. Of a long clip, only the end is drawn."""
    if len(sound.wave) < HOP:
        return None
    hertz, _, loudness = contours(sound.wave).values()
    times = sound.start_s + (np.arange(len(hertz)) + 0.5) * FRAME_S
    first_s = max(0, times[-1] - ROW_S * MOST_ROWS)
    edges = np.linspace(first_s, times[-1], math.ceil((times[-1] - first_s) / ROW_S - 1e-9) + 1)
    low, high = (0, 300) if np.isnan(hertz).all() else np.nanpercentile(hertz, [1, 99])
    figure, axes = panels(len(edges) - 1, 9.5, 2.1, columns=1)
    for ax, start_s, end_s in zip(axes, edges, edges[1:], strict=False):
        shown = (times >= start_s) & (times <= end_s)
        ax.fill_between(times[shown], -RANGE_DB, (loudness - loudness.max())[shown], color=LOUDNESS, linewidth=0)
        ax.set(xlim=(start_s, end_s), ylim=(-RANGE_DB, 2), ylabel="loudness, dB")
        pitch = ax.twinx()
        pitch.plot(times[shown], hertz[shown], ".", color=PITCH, markersize=3)
        pitch.set_ylim(0.85 * low, 1.1 * high)
        pitch.set_ylabel("pitch, Hz", color=PITCH)
        _mark_words(ax, words, start_s, end_s)
    axes[-1].set_xlabel("seconds")
    return Figure("Pitch (dots), and loudness below the clip's peak.", figure)


@dataclass(frozen=True)
class DrawnBox:
    corners: list[float]  # as shares of the frame's width and height
    score: float
    used: bool  # by the models
    speaks: bool


@dataclass(frozen=True)
class DrawnFrame:
    time_s: float
    people: list[DrawnBox]


@dataclass(frozen=True)
class Turn:
    speaker: str
    words: list[TranscriptWord]


@dataclass
class PlayedClip:
    turns: list[Turn]
    url: str | None = None
    voice: Figure | None = None
    frames: list[DrawnFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def people(self) -> list[DrawnBox]:
        return [box for frame in self.frames for box in frame.people]

    @property
    def frames_for_script(self) -> list[object]:
        return [asdict(frame) for frame in self.frames]


def _small(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image)
    picture.thumbnail(LARGEST_PX, Image.Resampling.BILINEAR)
    return np.asarray(picture)


def _data_url(clip: Path, recording: Recording, sound: Sound) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "clip.webm"
        frames = ((time_s, _small(to_rgb(frame))) for time_s, frame in sample_frames(clip, FPS, recording.span))
        write_clip(path, frames, sound.wave, sound.start_s)
        return "data:video/webm;base64," + base64.b64encode(path.read_bytes()).decode()


def _detect_with_speakers(predictor: Predictor, sample: Sample) -> dict[str, ClipDetections]:
    """Runs the detector on every sampled frame, and seeks the speaker in those boxes.

    The boxes that the models saw will not do. Many are reused from an earlier frame, where the head was elsewhere.
    """
    encoders = {param: info for param, info in predictor.features.encoders.items() if param == "vision.detector"}
    features = predictor.features.model_copy(update={"encoders": encoders})
    params = pinned_params(features, predictor.runtime, predictor.workspace.root, text_only=False)
    with tempfile.TemporaryDirectory() as folder, quiet(), silenced():
        scratch = Workspace(predictor.workspace.raw, Path(folder) / "cache", Path(folder))
        write_manifest(scratch.features, [sample], predictor.dataset)
        run_stages(("detect",), params.overridden({"vision.find_speaker": True, "runtime.workers": 1}), scratch)
        return read_detections(scratch.features)


def _drawn(frame: SampledFrame, boxes: list[Box], used: list[Box], scored: list[Box]) -> DrawnFrame:
    """Draws the frame's `boxes`. The speaker among the `scored` ones marks its counterpart, or is drawn beside them."""
    in_frame = [box for box in boxes if box.frame == frame.frame]
    if speaker := speaker_among(box for box in scored if box.frame == frame.frame):
        corners = np.array([box.corners for box in in_frame]).reshape(-1, 4)
        shares = overlaps(np.array([speaker.corners]), corners)[0]
        if shares.max(initial=0) >= SAME_PERSON:
            speaker = in_frame[shares.argmax()]
        else:
            in_frame.append(speaker)
    sizes = [frame.width, frame.height] * 2
    people = [
        DrawnBox(
            corners=[round(corner / size, 4) for corner, size in zip(box.corners, sizes, strict=True)],
            score=box.score,
            used=box in used,
            speaks=box is speaker,
        )
        for box in in_frame
    ]
    return DrawnFrame(frame.time_s, people)


def _add_media(played: PlayedClip, clip: Path, recording: Recording) -> None:
    try:
        sound = read_sound(clip, recording.span)
        played.url = _data_url(clip, recording, sound)
    except ClipError:  # the page says that there is no usable clip
        return
    try:
        played.voice = voice_plot(sound, [word for turn in played.turns for word in turn.words])
    except MissingExtraError as error:
        played.notes.append(str(error))


def _add_people(clips: dict[str, PlayedClip], predictor: Predictor, sample: Sample, features: Path) -> None:
    vision = Params(predictor.features.params)[Vision]
    detections = {key: found for key, found in read_detections(features).items() if key in clips and clips[key].url}
    scored = detections
    if not vision.needs_speaker and any(found.boxes for found in detections.values()):
        try:
            scored = _detect_with_speakers(predictor, sample)
        except DeadpanError as error:
            scored = {}
            clips[list(detections)[-1]].notes.append(f"The speaker is not marked: {error}")
    for key, found in detections.items():
        candidates = scored[key].boxes if key in scored else []
        used = chosen_boxes(found.boxes, vision.people, vision.max_people)
        clips[key].frames = [_drawn(frame, found.boxes, used, candidates) for frame in found.frames]
        if key in scored and found.frames and not speaker_among(candidates):
            clips[key].notes.append("Nobody who is visible was found to speak.")


def playback(predictor: Predictor, sample: Sample, features: Path, step: Callable[[str], None]) -> list[PlayedClip]:
    """Returns the sample's clips in the order in which they are spoken, so the line's is the last."""
    step("Preparing the clips")
    folder = predictor.dataset.folder_of(sample, predictor.workspace.raw)
    words = [word for word in read_words(features) if word.id == sample.id]
    speakers = [*sample.context_speakers, sample.speaker]
    clips = {}
    for recording in sample.recordings():
        numbers = sorted({word.turn for word in recording.words})
        turns = [Turn(speakers[number], [word for word in words if word.turn == number]) for number in numbers]
        clips[recording.key] = PlayedClip(turns)
        if recording.clip and (folder / recording.clip).is_file():
            _add_media(clips[recording.key], folder / recording.clip, recording)
        if recording.clip and not clips[recording.key].url:
            clips[recording.key].notes.append("There is no usable clip for this part.")
    step("Looking for the speaker")
    _add_people(clips, predictor, sample, features)
    return list(clips.values())
