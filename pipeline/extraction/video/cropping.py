"""Setting up the encoding of crops, and doing it while the detector still has a clip's frames.

The two extractors are imported by name, so that neither's code is in the other's cache key.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from pipeline.cache.entries import Cache
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.weights.resolving import resolve_or_stand_in
from pipeline.extraction.clip_items import ClipItem
from pipeline.extraction.extractor import Extractor, make_recipe
from pipeline.extraction.int8_check import check_int8
from pipeline.extraction.items import Item, Outcomes, Result
from pipeline.extraction.provenance import Provenance
from pipeline.extraction.video.people_choice import boxes_of, chosen_boxes
from pipeline.extraction.video.vision_params import Vision
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import Box, ClipDetections
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

BOXES = "pipeline.extraction.video.boxes"
CROPS = "pipeline.extraction.video.crops"
LOADING = "pipeline.extraction.loading"
KEPT_PIXELS = 150_000_000  # of a clip's sampled frames: at 2 a second, 81 s of 720p. A longer one is decoded again.


def crop_extractor(vision: Vision, runtime: Runtime, workspace: Workspace, synthetic: bool) -> Extractor:
    weights = resolve_or_stand_in(vision.encoder, workspace.root, "vision.encoder", vision.allows_stand_ins(synthetic))
    recipe = make_recipe("vision.encoder", weights, vision.model_dump(include={"fps", "crop"}), runtime)
    return Extractor(CROPS, recipe, Cache.of(workspace, "crops"), workspace.root)


def crop_item(clip: Item, boxes: Sequence[Box], vision: Vision) -> Item:
    chosen = chosen_boxes(boxes, vision.people, vision.max_people)
    return clip.with_inputs(boxes=[[box.frame, *box.corners] for box in chosen])


def encode_crops(
    extractor: Extractor,
    clips: list[ClipItem],
    detected: dict[str, ClipDetections],
    vision: Vision,
    provenance: Provenance,
) -> Iterator[tuple[str, Arrays]]:
    """By key, for each clip that decodes: its `vectors`, the number of each one's frame, and the frames' `times`."""
    nobody = ClipDetections("", "", [], [])
    people = [detected.get(recording.key, nobody) for recording, _ in clips]
    items = [crop_item(clip.item, found.boxes, vision) for clip, found in zip(clips, people, strict=True)]
    extractor = provenance.completed(check_int8(extractor, items, provenance), items, "crops")
    for (recording, _), found, item in zip(clips, people, items, strict=True):
        arrays, meta = provenance.read(extractor, item)
        if not provenance.failed(recording, meta):
            arrays["frames"] = np.array([number for number, *_ in item.inputs["boxes"]], np.int32)
            arrays["times"] = np.array([frame.time_s for frame in found.frames])
            yield recording.key, arrays


def _runs_beside_the_detector(crop_recipe: Recipe) -> bool:
    """Two models at once crash Metal. What is wrong with the weights is for the vision stage to say."""
    try:
        return bool(import_module(LOADING).load(crop_recipe).engine.device.type != "mps")
    except DeadpanError:
        return False


def boxes_and_crops(vision: Vision, items: Sequence[Item], recipe: Recipe, crop_recipe: Recipe) -> Outcomes:
    boxes = import_module(BOXES)
    if not _runs_beside_the_detector(crop_recipe):
        yield from boxes.extract(items, recipe)
        return
    waiting: deque[tuple[Item, Result | ClipError, Item | None]] = deque()

    def to_crop() -> Iterator[tuple[Item, Any]]:
        for item, outcome, pictures in boxes.detections(items, recipe, KEPT_PIXELS):
            if pictures is None:
                waiting.append((item, outcome, None))
                yield crop_item(item, [], vision), []
            else:
                crops = crop_item(item, boxes_of(outcome.arrays), vision)
                waiting.append((item, outcome, crops))
                yield crops, zip(outcome.arrays["times"].tolist(), pictures, strict=True)

    for encoded in import_module(CROPS).vectors(to_crop(), crop_recipe):
        item, outcome, crops = waiting.popleft()
        if crops and isinstance(outcome, Result) and isinstance(encoded, Result):
            outcome = replace(outcome, fused_result=(crops, encoded))
        yield item, outcome
