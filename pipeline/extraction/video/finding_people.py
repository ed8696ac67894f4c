"""The people in a dataset's clips, through the cache: their boxes and tracks, and who speaks if that is asked for."""

from dataclasses import replace
from functools import partial

from pipeline.cache.entries import Cache
from pipeline.encoders.weights.resolving import resolve_or_stand_in
from pipeline.extraction.clip_items import ClipItem
from pipeline.extraction.extractor import Extractor, make_recipe
from pipeline.extraction.int8_check import check_int8
from pipeline.extraction.items import Item, Result
from pipeline.extraction.provenance import Provenance
from pipeline.extraction.video.cropping import BOXES, boxes_and_crops, crop_extractor, crop_item
from pipeline.extraction.video.people_choice import boxes_of, frames_of, speaker_among, track_rows
from pipeline.extraction.video.vision_params import Vision
from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import ClipDetections
from pipeline.storage.workspace import Workspace

EXACT_BOXES = "pipeline.extraction.video.exact_boxes"
SPEAKING = "pipeline.extraction.video.speaking"
DETECTOR_SETTINGS = {"fps", "detector_size", "min_score"}


def _detector(vision: Vision, runtime: Runtime, workspace: Workspace, synthetic: bool) -> Extractor:
    param = "vision.detector"
    weights = resolve_or_stand_in(vision.detector, workspace.root, param, vision.allows_stand_ins(synthetic))
    recipe = make_recipe(param, weights, vision.model_dump(include=DETECTOR_SETTINGS), runtime.without_int8)
    module = EXACT_BOXES if vision.needs_speaker else BOXES
    return Extractor(module, recipe, Cache.of(workspace, "boxes"), workspace.root)


def _fused_with_crops(
    detector: Extractor, items: list[Item], vision: Vision, runtime: Runtime, workspace: Workspace, synthetic: bool
) -> Extractor:
    """Fills the vision stage's cache on the way, so that a clip is decoded once. No box changes by that."""
    if vision.needs_speaker or not detector.settled(items).missing(items):
        return detector

    def with_boxes(few: list[Item]) -> list[Item]:
        outcomes = detector.outcomes(few)
        return [
            crop_item(item, boxes_of(found.arrays), vision) for item, found in outcomes if isinstance(found, Result)
        ]

    try:
        crops = check_int8(crop_extractor(vision, runtime, workspace, synthetic), items, None, with_boxes)
    except DeadpanError:  # which that stage reports
        return detector
    return replace(detector, fused_extractor=crops, fused_extract=partial(boxes_and_crops, vision))


def _with_speakers(
    extractor: Extractor, detected: list[tuple[ClipItem, ClipDetections]], provenance: Provenance
) -> list[ClipDetections]:
    items = [clip.item.with_inputs(boxes=track_rows(people.boxes)) for clip, people in detected]
    extractor = provenance.completed(extractor, items, "speakers")
    scored = []
    nobody = []
    for (clip, people), item in zip(detected, items, strict=True):
        arrays, meta = provenance.result(extractor, item)
        if not provenance.failed(clip.recording, meta):
            scores = zip(people.boxes, arrays["speaking"].tolist(), strict=True)
            people = replace(people, boxes=[replace(box, speaking=score) for box, score in scores])
            if not speaker_among(people.boxes):
                nobody.append(people.key)
        scored.append(people)
    if nobody:
        warn(f"nobody who is visible speaks in {len(nobody)} of {len(scored)} clips, like {nobody[0]}")
    return scored


def find_people(
    clips: list[ClipItem],
    vision: Vision,
    runtime: Runtime,
    workspace: Workspace,
    synthetic: bool,
    provenance: Provenance,
) -> list[ClipDetections]:
    """For each clip that decodes."""
    items = [clip.item for clip in clips]
    detector = _detector(vision, runtime, workspace, synthetic)
    fused = _fused_with_crops(detector, items, vision, runtime, workspace, synthetic)
    extractor = provenance.completed(fused, items, "people")
    detected = []
    for clip in clips:
        arrays, meta = provenance.read(extractor, clip.item)
        if not provenance.failed(clip.recording, meta):
            people = ClipDetections(clip.recording.id, clip.recording.part, frames_of(arrays), boxes_of(arrays))
            detected.append((clip, people))
    if detected and vision.needs_speaker:
        speakers = replace(detector, module=SPEAKING, cache=Cache.of(workspace, "speaking"))
        return _with_speakers(speakers, detected, provenance)
    return [people for _, people in detected]
