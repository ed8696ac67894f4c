"""Extraction as a short script does it: each library's own call, on one item at a time, in fp32.

It encodes the texts, sounds, frames and crops that the stages do, but aligns no words and stores nothing.
With the argument `stored-boxes`, it still detects, but crops the boxes of `features/boxes.parquet`.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pipeline.benchmarks import plain
from pipeline.config.params import Params, flatten
from pipeline.encoders.extraction.recipe import layers_param
from pipeline.encoders.people.detr import Detr
from pipeline.encoders.people.yolo import Yolo
from pipeline.encoders.weights.resolving import resolve, resolve_or_stand_in
from pipeline.extraction.crops import crop_of
from pipeline.extraction.extractor import make_recipe
from pipeline.extraction.people import best_first
from pipeline.extraction.settings import Text, Vision
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import read_sound
from pipeline.messages.progress import progress
from pipeline.runtime.devices import choose
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.sample import Sample
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

SHORTEST_SAMPLES = 400  # that Wav2Vec2 takes

Boxes = dict[tuple[str, int], list[list[float]]]  # by clip and frame


class Clip(NamedTuple):
    path: Path
    span: list[float] | None
    key: str


def clips_of(samples: list[Sample], folder: Path) -> list[Clip]:
    """Returns each usable clip once, however many samples share it."""
    usable = [r for sample in samples for r in sample.recordings() if r.clip and r.sha256]
    return list({str(r.content): Clip(folder / str(r.clip), r.span, r.key) for r in usable}.values())


def stored_boxes(workspace: Workspace, vision: Vision) -> Boxes:
    found: Boxes = defaultdict(list)
    for key, people in read_detections(workspace.features).items():
        for box in people.boxes:
            if box.rank < vision.max_people:
                found[key, box.frame].append(box.corners)
    return found


def _layered(call: Callable[..., Any], param: str, params: Params, root: Path, device: str) -> Any:
    values = flatten(params.values)
    weights = resolve(values[param], root, param)
    recipe = make_recipe(param, weights, {"layers": values[layers_param(param)]}, params[Runtime])
    return call(weights.path, plain.layers_of(recipe), device)


def read(samples: list[Sample], params: Params, root: Path, device: str) -> None:
    by_turn = _layered(plain.text, "text.turn_encoder", params, root, device)
    whole = _layered(plain.text, "text.dialogue_encoder", params, root, device)
    for sample in progress(samples, "plain text", len(samples), "sample"):
        whole(" ".join(sample.context), sample.utterance)
        for turn in sample.turns[-params[Text].context_turns - 1 :]:
            by_turn(turn)


def listen(clips: list[Clip], params: Params, root: Path, device: str) -> None:
    encode = _layered(plain.speech, "audio.encoder", params, root, device)
    for clip, span, _ in progress(clips, "plain speech", len(clips), "clip"):
        if len(wave := read_sound(clip, span).wave) >= SHORTEST_SAMPLES:
            encode(wave)


def _watch(clips: list[Clip], vision: Vision, stand_ins: bool, root: Path, device: str, stored: Boxes | None) -> None:
    detector = resolve_or_stand_in(vision.detector, root, "vision.detector", stand_ins).path
    encoder = resolve_or_stand_in(vision.encoder, root, "vision.encoder", stand_ins).path
    load, score = (plain.yolo, Yolo.default_min_score) if detector.is_file() else (plain.detr, Detr.default_min_score)
    detect = load(detector, vision.detector_size, score if vision.min_score == "auto" else vision.min_score, device)
    encode = plain.clip(encoder, device) if encoder.is_file() else plain.image(encoder, device)
    threads = torch.get_num_threads()
    for clip, span, key in progress(clips, "plain vision", len(clips), "clip"):
        for number, (_, frame) in enumerate(sample_frames(clip, vision.fps, span)):
            image = to_rgb(frame)
            boxes = best_first(detect(image), *image.shape[:2])
            torch.set_num_threads(threads)  # Ultralytics would leave a core idle
            for box in boxes[: vision.max_people, :4].tolist() if stored is None else stored[key, number]:
                if (crop := crop_of(image, box, vision.crop)).size:
                    encode(crop)


def run(params: Params, workspace: Workspace, crops_stored: bool = False) -> None:
    samples, dataset = read_manifest(workspace.features)
    device = str(choose(params[Runtime])[0])
    clips = clips_of(samples, workspace.raw / dataset.name)
    vision = params[Vision]
    stored = stored_boxes(workspace, vision) if crops_stored else None
    with torch.inference_mode():
        read(samples, params, workspace.root, device)
        if clips:
            listen(clips, params, workspace.root, device)
        if clips and dataset.decodes("video"):
            _watch(clips, vision, vision.allows_stand_ins(dataset.synthetic), workspace.root, device, stored)


if __name__ == "__main__":
    launch(partial(run, crops_stored="stored-boxes" in sys.argv), ("text", "audio", "vision", "runtime"))
