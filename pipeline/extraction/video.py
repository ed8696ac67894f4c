"""A dataset's pictures through the cache: the people's boxes, who of them speaks, and the vectors of their crops."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.encoders.weights.resolving import resolve, resolve_or_stand_in
from pipeline.extraction.cached import Extraction, Sequel
from pipeline.extraction.crops import CROPS
from pipeline.extraction.extractor import ClipItem, Item, Result, load, make_recipe
from pipeline.extraction.int8_check import check_int8
from pipeline.extraction.people import BOXES, boxes_of, chosen_boxes, frames_of, speaker_among, track_rows
from pipeline.extraction.settings import Vision
from pipeline.extraction.stage_log import StageLog
from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import Box, ClipDetections
from pipeline.storage.store import compact
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

DETECTOR_SETTINGS = {"fps", "detector_size", "min_score"}
MOTION_FAMILY = "pipeline.encoders.image.motion"


def box_extraction(vision: Vision, runtime: Runtime, workspace: Workspace, synthetic: bool) -> Extraction:
    param = "vision.detector"
    weights = resolve_or_stand_in(vision.detector, workspace.root, param, vision.allows_stand_ins(synthetic))
    settings = vision.model_dump(include=DETECTOR_SETTINGS)
    if vision.needs_speaker:  # a box that is carried over from an earlier frame has the head in the wrong place
        settings["every_frame"] = True
    return Extraction(BOXES, make_recipe(param, weights, settings, runtime.without_int8), workspace)


def crop_extraction(
    vision: Vision, runtime: Runtime, workspace: Workspace, synthetic: bool, param: str = "vision.encoder"
) -> Extraction:
    """Sets up the image encoder that `param` names. The second one has no stand-in."""
    if param == "vision.encoder":
        weights = resolve_or_stand_in(vision.encoder, workspace.root, param, vision.allows_stand_ins(synthetic))
    else:
        weights = resolve(vision.encoders[param], workspace.root, param)
    recipe = make_recipe(param, weights, vision.model_dump(include={"fps", "crop"}), runtime)
    if recipe.family != MOTION_FAMILY and vision.crop != "tight":
        return Extraction(CROPS, recipe, workspace)
    from pipeline.extraction.faces import FACES, MOTION  # which imports OpenCV

    if recipe.family == MOTION_FAMILY:
        return Extraction(MOTION, make_recipe(param, weights, {"fps": vision.fps}, runtime.without_int8), workspace)
    return Extraction(FACES, recipe, workspace)


def crop_item(clip: Item, boxes: Sequence[Box], vision: Vision) -> Item:
    chosen = chosen_boxes(boxes, vision.people, vision.max_people)
    return clip.with_inputs(boxes=[[box.frame, *box.corners] for box in chosen])


def _crops_of_detected(vision: Vision, clip: Item, detected: Result) -> Item:
    return crop_item(clip, boxes_of(detected.arrays), vision)


def _with_crops(
    detection: Extraction, items: list[Item], vision: Vision, runtime: Runtime, synthetic: bool
) -> Extraction:
    """Has the detection fill the vision stage's cache on its way, so that a clip is decoded once."""
    reads_every_frame = vision.needs_speaker or vision.encoder == "motion"
    if reads_every_frame or not (settled := detection.settled(items)).missing(items):
        return detection
    item_of = partial(_crops_of_detected, vision)

    def with_boxes(few: list[Item]) -> list[Item]:
        return [item_of(item, found) for item, found in settled.outcomes(few) if isinstance(found, Result)]

    try:
        crops = check_int8(crop_extraction(vision, runtime, detection.workspace, synthetic), items, None, with_boxes)
        if not runtime.scheduler:
            load(crops.pinned_like(settled).recipe)
    except DeadpanError:  # what is wrong with these weights is for the vision stage to say
        return detection
    return replace(detection, sequel=Sequel(crops, item_of))


def _with_speakers(
    detection: Extraction, detected: list[tuple[ClipItem, ClipDetections]], log: StageLog
) -> list[ClipDetections]:
    from pipeline.extraction.speaker import SPEAKING  # which imports OpenCV

    items = [clip.item.with_inputs(boxes=track_rows(people.boxes)) for clip, people in detected]
    speakers = log.completed(replace(detection, extractor=SPEAKING), items, "speakers")
    scored = []
    nobody = []
    for (clip, people), item in zip(detected, items, strict=True):
        arrays, meta = log.result(speakers, item)
        if not log.failed(clip.recording, meta):
            scores = zip(people.boxes, arrays["speaking"].tolist(), strict=True)
            people = replace(people, boxes=[replace(box, speaking=score) for box, score in scores])
            if not speaker_among(people.boxes):
                nobody.append(people.key)
        scored.append(people)
    if nobody:
        warn(f"nobody who is visible speaks in {len(nobody)} of {len(scored)} clips, like {nobody[0]}")
    return scored


def find_people(
    clips: list[ClipItem], vision: Vision, runtime: Runtime, workspace: Workspace, synthetic: bool, log: StageLog
) -> list[ClipDetections]:
    """Returns the frames and boxes of each clip that decodes."""
    items = [clip.item for clip in clips]
    detection = box_extraction(vision, runtime, workspace, synthetic)
    done = log.completed(_with_crops(detection, items, vision, runtime, synthetic), items, "people")
    detected = []
    for clip in clips:
        arrays, meta = log.read(done, clip.item)
        if not log.failed(clip.recording, meta):
            people = ClipDetections(clip.recording.id, clip.recording.part, frames_of(arrays), boxes_of(arrays))
            detected.append((clip, people))
    if detected and vision.needs_speaker:
        return _with_speakers(detection, detected, log)
    return [people for _, people in detected]


def _less_track_means(vectors: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    centred = vectors.astype(np.float32)
    for track in np.unique(tracks):
        centred[tracks == track] -= centred[tracks == track].mean(0)
    return compact(centred)


def _side_by_side(encoded: list[tuple[Arrays, bool]], boxes: list[Box]) -> Arrays:
    """Joins the encoders' vectors of each box, less their tracks' means where the flag beside them is set.

    An encoder that found no face in a box gives zeros for it. A box for which none has a vector is left out.
    """
    tracks = np.array([box.track or 0 for box in boxes])
    kept = np.zeros(len(boxes), bool)
    columns = []
    for arrays, centred in encoded:
        found = arrays.get("found", np.ones(len(boxes), bool))
        vectors = _less_track_means(arrays["vectors"], tracks[found]) if centred else arrays["vectors"]
        columns.append(np.zeros((len(boxes), vectors.shape[1]), vectors.dtype))
        columns[-1][found] = vectors
        kept |= found
    return {"vectors": np.hstack(columns)[kept], "frames": np.array([box.frame for box in boxes], np.int32)[kept]}


def crop_features(
    encoders: list[Extraction],
    clips: list[ClipItem],
    detected: dict[str, ClipDetections],
    vision: Vision,
    log: StageLog,
) -> Iterator[tuple[str, Arrays]]:
    """Yields the key of each clip that decodes, with its `vectors`, each one's frame, and the frames' `times`."""
    nobody = ClipDetections("", "", [], [])
    people = [detected.get(recording.key, nobody) for recording, _ in clips]
    chosen = [chosen_boxes(found.boxes, vision.people, vision.max_people) for found in people]
    done = []
    for encoder in encoders:
        if is_motion := encoder.recipe.family == MOTION_FAMILY:
            items = [clip.item.with_inputs(boxes=track_rows(boxes)) for clip, boxes in zip(clips, chosen, strict=True)]
        else:
            items = [crop_item(clip.item, found.boxes, vision) for clip, found in zip(clips, people, strict=True)]
        completed = log.completed(check_int8(encoder, items, log), items, encoder.extractor.name)
        done.append((completed, items, vision.less_track_mean and not is_motion))
    for number, (recording, _) in enumerate(clips):
        results = [(*log.read(encoder, items[number]), centred) for encoder, items, centred in done]
        if not any(log.failed(recording, meta) for _, meta, _ in results):
            arrays = _side_by_side([(arrays, centred) for arrays, _, centred in results], chosen[number])
            yield recording.key, arrays | {"times": np.array([frame.time_s for frame in people[number].frames])}
