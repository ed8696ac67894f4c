"""A model runs only on pictures that show something new, and a clip's results depend on that clip alone."""

import numpy as np
import pytest

from pipeline.extraction.cached import extract
from pipeline.extraction.extractor import Item, load
from pipeline.extraction.people import BOXES, SAME_PEOPLE
from pipeline.extraction.reuse import PictureKeys
from pipeline.media.writing import write_clip
from tests.tiny_encoders import EXACT, UNTUNED, recipe


def grey(level):
    return np.full((36, 64, 3), level, np.uint8)


def levels_seen(*levels):
    """The level of the frame that each frame takes its result from."""
    key_of = PictureKeys(SAME_PEOPLE)
    keys = [key_of(grey(level), number / 2) for number, level in enumerate(levels)]
    return [levels[keys.index(key)] for key in keys]


def test_a_still_shot_is_computed_once_in_two_seconds_and_a_cut_at_once():
    assert levels_seen(10, 11, 12, 13, 14, 15, 200, 201) == [10] * 4 + [14, 14, 200, 200]


def test_small_changes_cannot_add_up():
    assert levels_seen(0, 15, 30, 45) == [0, 0, 30, 30]


def test_other_clips_lend_only_equal_pictures():
    first, near, equal = (PictureKeys(SAME_PEOPLE)(grey(level), 0) for level in (10, 11, 10))
    assert near != first == equal


@pytest.mark.parametrize(
    ("every_frame", "runtime", "expected"),
    [(False, EXACT, 6), (False, UNTUNED, 12), (True, EXACT, 12)],
    ids=["tuned", "plain", "for the speaker"],
)
def test_a_stretch_that_two_spans_share_is_detected_once(tiny, tmp_path, monkeypatch, every_frame, runtime, expected):
    """Each second is a shot of its own, whose frames differ a little."""
    frames = ((number / 10, grey(40 * (number // 10) + number % 10)) for number in range(60))
    write_clip(path := tmp_path / "scene.mp4", frames, np.zeros(0))
    asked = recipe(
        "vision.detector", tiny["vision.detector"], runtime, fps=2, detector_size=64, every_frame=every_frame
    )
    detector = type(load(asked).encoder)
    detect = detector.__call__
    seen = []

    def counting(self, images, min_score):
        seen.extend({image.tobytes() for image in images})  # a batch is filled up with its last frame
        return detect(self, images, min_score)

    monkeypatch.setattr(detector, "__call__", counting)
    items = [Item({"cut": span}, path) for span in ([0, 4], [2, 6])]
    _, beside = extract(BOXES, items, asked)
    assert len(seen) == expected
    (alone,) = extract(BOXES, items[1:], asked)
    np.testing.assert_equal(beside.arrays, alone.arrays)
