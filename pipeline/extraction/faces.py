"""Features of the face in each chosen person box: a vector of its tight crop, or how it moves.

A box that shows no face gets no vector, so each result also says in which boxes one was `found`.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.image.motion import MOVEMENTS, motion_vector, poses
from pipeline.extraction.crops import BLANK, any_sizes, encode_crops
from pipeline.extraction.extractor import Extractor, Item, Result
from pipeline.extraction.people import decode_frames
from pipeline.extraction.speaker import Face, face_in, face_runs, mouth_openings, steadied
from pipeline.runtime.executor import Piece

CROP_SIDE = 1.1  # in face heights


def tight_crop(image: np.ndarray, face: Face) -> np.ndarray:
    height, width, _ = image.shape
    side = max(1, min(round(CROP_SIDE * face.height), height, width))
    left, top = (face.landmarks.mean(0) - side / 2).round().clip(0, [width - side, height - side]).astype(int)
    return image[top : top + side, left : left + side].copy()  # so that it does not keep its frame


def cut_faces(item: Item, recipe: Recipe, decoded: list[Piece] | None) -> Iterator[Piece]:
    """Cuts out the face in each of the item's `boxes`, which are rows of frame number, x0, y0, x1, y1."""
    yield Piece(BLANK, key="nobody")  # gives the width where no face is found
    for number, frame in enumerate(decode_frames(item, recipe, None) if decoded is None else decoded):
        for box in (corners for shown_in, *corners in item.inputs["boxes"] if shown_in == number):
            face = face_in(frame.value, box, frame.note.time_s)
            yield Piece(tight_crop(frame.value, face) if face else None)


def face_vectors(_item: Item, _notes: list[None], outputs: list[np.ndarray | None]) -> Result:
    blank, *vectors = outputs
    found = [vector for vector in (blank, *vectors) if vector is not None]
    return Result({"vectors": np.stack(found)[1:], "found": np.array([vector is not None for vector in vectors], bool)})


FACES = Extractor("faces", cut_faces, encode_crops, face_vectors, any_sizes)


def _velocities(run: list[Face]) -> np.ndarray:
    """Returns a row for each step from one frame to the next: its time, and the velocity of each of `MOVEMENTS`."""
    before, after, opening = mouth_openings(run).T
    changes = np.c_[np.diff(poses(*steadied(run)), axis=0), opening]
    return np.c_[(before + after) / 2, changes / np.maximum(after - before, 1e-3)[:, None]]


def follow_faces(item: Item, recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    """Notes the motion around each of the item's `boxes`, which are rows of track, time, x0, y0, x1, y1."""
    assert item.clip
    reach_s = 0.5 / recipe.settings["fps"]
    steps: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((0, 1 + len(MOVEMENTS))))
    for track, run in face_runs(item.clip, item.cut, item.inputs["boxes"], reach_s):
        steps[track] = np.r_[steps[track], _velocities(run)]
    for track, time_s, *_ in item.inputs["boxes"]:
        near = steps[track][np.abs(steps[track][:, 0] - time_s) <= reach_s, 1:]
        yield Piece(None, note=motion_vector(near) if len(near) else None)


def motion_vectors(_item: Item, vectors: list[np.ndarray | None], _outputs: list[None]) -> Result:
    rows = np.array([vector for vector in vectors if vector is not None], np.float16).reshape(-1, 2 * len(MOVEMENTS))
    return Result({"vectors": rows, "found": np.array([vector is not None for vector in vectors], bool)})


MOTION = Extractor("motion", follow_faces, None, motion_vectors, workers_from=2)
