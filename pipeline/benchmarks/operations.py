"""Floating-point operations: how many the plain calls need for a dataset."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from pipeline.benchmarks import plain, plain_script
from pipeline.config.params import Params
from pipeline.extraction.settings import Vision
from pipeline.storage.feature_tables import read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

COUNTED = 20  # samples whose text and sound stand for all


def count(call: Callable[..., object], *arguments: object) -> int:
    """Counts the floating-point operations of a call's matrix products and convolutions."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        call(*arguments)
    return int(counter.get_total_flops())


def by_stage(params: Params, workspace: Workspace) -> dict[str, float]:
    """Counts each stage's operations, in a project whose detector is YOLO and whose image encoder is open_clip's."""
    samples, dataset = read_manifest(workspace.features)
    vision = params[Vision]
    root = workspace.root
    clips = plain_script.clips_of(samples, workspace.raw / dataset.name)
    texts = samples[:: 1 + len(samples) // COUNTED]
    sounds = clips[:: 1 + len(clips) // COUNTED]
    keys = {clip.key for clip in clips}
    detected = [people for key, people in read_detections(workspace.features).items() if key in keys]
    shapes = Counter((frame.height, frame.width, 3) for people in detected for frame in people.frames)
    crops = sum(box.rank < vision.max_people for people in detected for box in people.boxes)
    detect = plain.yolo(Path(vision.detector), vision.detector_size, 1)
    picture = np.zeros((224, 224, 3), np.uint8)
    detect(picture)  # the first call also sets the model up
    return {
        "text": count(plain_script.read, texts, params, root, "cpu") * len(samples) / len(texts),
        "audio": count(plain_script.listen, sounds, params, root, "cpu") * len(clips) / len(sounds),
        "detect": sum(count(detect, np.zeros(shape, np.uint8)) * number for shape, number in shapes.items())
        + count(plain.clip(Path(vision.encoder)), picture) * crops,  # which are encoded on the way
    }
