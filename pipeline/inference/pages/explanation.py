"""The explain page of one sample."""

import base64
import math
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from PIL import Image

from models.common.plots import OneSample
from pipeline.config.params import Params
from pipeline.encoders.speech.prosody import FRAME_S, HOP, contours
from pipeline.encoders.text.subwords import NO_WORD
from pipeline.extraction.people import chosen_boxes, speaker_among, track_rows
from pipeline.extraction.settings import Vision
from pipeline.inference.ensemble import Ensemble
from pipeline.inference.predictor import Predictor, input_warnings
from pipeline.inference.queries import PRESENT
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import Sound, read_sound
from pipeline.media.writing import write_clip
from pipeline.messages.errors import ClipError, MissingExtraError
from pipeline.reports.document import Block, Figure, Heading, Notice, Paragraph, Table, to_html
from pipeline.reports.drawing import panels
from pipeline.reports.model_plots import as_blocks, sample_findings
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import Box, ClipDetections, SampledFrame, TranscriptWord
from pipeline.schema.sample import Recording, Sample
from pipeline.storage.feature_tables import read_detections, read_words
from pipeline.storage.results import shared_names
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays

# Why a model answered as it did: its inner weights, and its answer with an input taken away.


def without_modality(tensors: Arrays, modality: str) -> Arrays:
    return {name: np.zeros_like(x) if name.endswith(f".{modality}.mask") else x for name, x in tensors.items()}


def without_context(tensors: Arrays, alone: Arrays) -> Arrays:
    """`alone` is the utterance's text encoded without its context, which the dialogue's states have all seen."""
    words = alone["token_words"]
    first_word = tensors["utterance_words"].max(initial=0) - alone["utterance_words"].max(initial=0)
    matches = (tensors["token_words"] == words[:, None] + first_word) & (words[:, None] != NO_WORD)
    rows, found = matches.argmax(1), matches.any(1)
    cut = {name: x[:0] for name, x in tensors.items() if name.startswith("context.")}
    for stream in (name for name in ("tokens.audio", "tokens.video") if name in tensors):
        cut[stream] = tensors[stream][rows] * found[:, None]
        cut[f"{stream}.mask"] = tensors[f"{stream}.mask"][rows] & found
        cut[f"{stream}.index"] = alone["tokens.text.index"]
    return tensors | cut | {name: x for name, x in alone.items() if name.startswith(("tokens.text", "token_"))}


def _mean_over_checkpoints(by_checkpoint: list[dict[str, torch.Tensor]]) -> dict[str, np.ndarray]:
    """Of a batch of one sample. What has no batch dimension, or not one shape in all checkpoints, is left out."""
    names = [name for name in shared_names(by_checkpoint) if all(v[name].shape[:1] == (1,) for v in by_checkpoint)]
    stacked = {name: torch.cat([values[name] for values in by_checkpoint]) for name in names}
    return {name: values.float().mean(0).cpu().numpy() for name, values in stacked.items()}


def inside(ensemble: Ensemble, sample: Sample, tensors: Arrays) -> OneSample:
    """What the model's `one_sample` analysis is given."""
    outputs = ensemble.outputs([tensors])
    word_of_row = tensors.get("utterance_words", np.zeros(0))
    words = [(word.text, np.flatnonzero(word_of_row == word.index)) for word in sample.words()]
    return OneSample(
        values=_mean_over_checkpoints([output.analysis for output in outputs]),
        internals=_mean_over_checkpoints([output.internals for output in outputs]),
        modalities=list(ensemble.info.dims.widths),
        lengths={name: len(rows) for name, rows in tensors.items()},
        words=[(text, rows) for text, rows in words if len(rows) and "utterance.text" in tensors],
    )


# Pitch and loudness under a clip's words.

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
    """Of a long clip, only the end is drawn."""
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


# A sample's clips, words and boxes, as the explain page plays them.

FPS = 24
LARGEST_PX = (960, 540)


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
    part: str
    turns: list[Turn]
    url: str | None = None
    voice: Figure | None = None
    frames: list[DrawnFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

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


def _with_speaking(clip: Path, recording: Recording, boxes: list[Box], fps: float) -> list[Box]:
    """The page marks the speaker also where the models were not told."""
    if not boxes or boxes[0].track is None or boxes[0].speaking is not None:
        return boxes
    from pipeline.extraction.speaker import speaking

    scores = speaking(clip, recording.span, track_rows(boxes), fps).tolist()
    return [replace(box, speaking=score) for box, score in zip(boxes, scores, strict=True)]


def _drawn(frame: SampledFrame, boxes: list[Box], used: list[Box]) -> DrawnFrame:
    in_frame = [box for box in boxes if box.frame == frame.frame]
    used_ranks = {box.rank for box in used if box.frame == frame.frame}
    speaker = speaker_among(in_frame)
    sizes = [frame.width, frame.height] * 2
    people = [
        DrawnBox(
            corners=[round(corner / size, 4) for corner, size in zip(box.corners, sizes, strict=True)],
            score=round(box.score, 2),
            used=box.rank in used_ranks,
            speaks=box is speaker,
        )
        for box in in_frame
    ]
    return DrawnFrame(frame.time_s, people)


def _add_media(played: PlayedClip, clip: Path, recording: Recording, seen: ClipDetections, vision: Vision) -> None:
    try:
        sound = read_sound(clip, recording.span)
        played.url = _data_url(clip, recording, sound)
    except ClipError:  # the page says that there is no usable clip
        return
    try:
        played.voice = voice_plot(sound, [word for turn in played.turns for word in turn.words])
    except MissingExtraError as error:
        played.notes.append(str(error))
    boxes = seen.boxes
    try:
        boxes = _with_speaking(clip, recording, boxes, vision.fps)
    except (ClipError, MissingExtraError) as error:
        played.notes.append(str(error))
    if seen.frames and all(box.speaking is not None for box in boxes) and not speaker_among(boxes):
        played.notes.append("Nobody who is visible was found to speak.")
    used = chosen_boxes(seen.boxes, vision.people, vision.max_people)
    played.frames = [_drawn(frame, boxes, used) for frame in seen.frames]


def playback(sample: Sample, features: Path, folder: Path, vision: Vision) -> list[PlayedClip]:
    """The paths of the sample's clips start from `folder`."""
    words = [word for word in read_words(features) if word.id == sample.id]
    detections = read_detections(features)
    speakers = [*sample.context_speakers, sample.speaker]
    clips = []
    for recording in sample.recordings():
        numbers = sorted({word.turn for word in recording.words})
        turns = [Turn(speakers[number], [word for word in words if word.turn == number]) for number in numbers]
        played = PlayedClip("context and utterance" if recording.part == "both" else recording.words[0].part, turns)
        if recording.clip and (folder / recording.clip).is_file():
            seen = detections.get(recording.key, ClipDetections(sample.id, recording.part, [], []))
            _add_media(played, folder / recording.clip, recording, seen, vision)
        clips.append(played)
    return clips


WEAK_WORD = 0.4


def _inputs(predictor: Predictor, sample: Sample, tensors: Arrays) -> dict[str, Arrays]:
    """The sample as it is, and then with each of its parts taken away."""
    dataset = predictor.dataset
    inputs = {"Everything": tensors}
    if len(dataset.modalities) > 1:
        inputs |= {f"Without {modality}": without_modality(tensors, modality) for modality in dataset.modalities}
    if sample.context and "text" not in dataset.given:
        with predictor.extracted([Sample(sample.id, sample.utterance)], text_only=True) as alone:
            inputs["Without context"] = without_context(tensors, Store(alone.features / "aligned").read(sample.id))
    return inputs


def _shown_outputs(output: np.ndarray, dataset: Dataset) -> list[int]:
    """The likeliest class; or with several labels a sample, each that is present."""
    if dataset.classes == [0, 1]:
        return [1]
    present = np.flatnonzero(output >= PRESENT).tolist() if dataset.multi_label else []
    return present or [int(output.argmax())]


def _answers(predictor: Predictor, sample: Sample, tensors: Arrays) -> list[Block]:
    dataset = predictor.dataset
    inputs = _inputs(predictor, sample, tensors)
    header = ["Input"]
    columns = []
    for model in predictor.ensembles.values():
        outputs = model(list(inputs.values())).numpy()
        for shown in _shown_outputs(outputs[0], dataset):
            what = f"P({dataset.task} = {dataset.classes[shown]})" if dataset.classes else dataset.task
            header.append(f"{model.info.title}: {what}")
            full, *others = outputs[:, shown]
            columns.append([f"{full:.3f}", *(f"{value:.3f} ({value - full:+.3f})" for value in others)])
    caution = Paragraph("An input that is removed is not a neutral one, so read the changes as hints.")
    return [Heading("Prediction"), Table(header, list(zip(inputs, *columns, strict=True))), caution]


def _inside(model: Ensemble, sample: Sample, tensors: Arrays) -> list[Block]:
    values = inside(model, sample, tensors)
    with model.code.imported():
        blocks = as_blocks(sample_findings(f"models.{model.info.model}", values))
    return [Heading(f"Inside {model.info.title}"), *blocks] if blocks else []


def explanation(predictor: Predictor, sample: Sample, features: Path, title: str, about: str) -> str:
    tensors = Store(features / "aligned").read(sample.id)
    blocks = [block for model in predictor.ensembles.values() for block in _inside(model, sample, tensors)]
    workspace = predictor.workspace
    folder = predictor.dataset.folder_of(sample, workspace.raw)
    clips = playback(sample, features, folder, Params(predictor.features.params)[Vision])
    faults = input_warnings([sample], features, predictor.features, workspace.root).get(sample.id, [])
    opening = [*map(Notice, [*predictor.warnings, *faults]), Paragraph(about), *_answers(predictor, sample, tensors)]
    return to_html("explain.html", title, blocks, clips=clips, opening=opening, weak=WEAK_WORD)
