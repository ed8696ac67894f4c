"""A model runs only on pictures that show something new, and a clip's results depend on that clip alone."""

import numpy as np
import pytest

from pipeline.extraction.items import Item
from pipeline.extraction.loading import load
from pipeline.extraction.video import boxes, exact_boxes, reuse
from pipeline.extraction.video.reuse import ChangedOnly, View
from pipeline.media.writing import write_clip
from pipeline.messages.errors import ClipError
from pipeline.runtime.batching import Engine
from tests.tiny_encoders import EXACT, UNTUNED, recipe


def grey(level):
    return np.full((36, 64, 3), level, np.uint8)


def clip(*levels):
    for number, level in enumerate(levels):
        if level is None:
            raise ClipError("it is damaged")
        yield View(grey(level), number / 2)


def levels_seen(clips, batch=1):
    """What each view takes its result from, and all that was computed."""
    computed = []

    def level_of(images):
        levels = [int(image[0, 0, 0]) for image in images]
        computed.extend(dict.fromkeys(levels))
        return levels

    return list(ChangedOnly(Engine(EXACT), level_of, batch, boxes.SAME_PEOPLE).map(clips)), sorted(computed)


def test_a_still_shot_is_computed_once_in_two_seconds_and_a_cut_at_once():
    assert levels_seen([clip(10, 11, 12, 13, 14, 15, 200, 201)]) == ([[10] * 4 + [14, 14, 200, 200]], [10, 14, 200])


def test_small_changes_cannot_add_up():
    assert levels_seen([clip(0, 15, 30, 45)])[0] == [[0, 0, 30, 30]]


@pytest.mark.parametrize("batch", [1, 4])
def test_other_clips_lend_only_equal_pictures_even_if_they_fail(batch):
    (failed, near, equal), computed = levels_seen([clip(10, 100, None), clip(11, 101), clip(100, 10)], batch)
    assert isinstance(failed, ClipError) and (near, equal) == ([11, 101], [100, 10])
    assert computed == [10, 11, 100, 101]


def test_clips_with_nothing_new_do_not_pile_up_behind_a_batch():
    started = []

    def clips():
        for number in range(1000):
            started.append(number)
            yield clip(10, 10)

    engine = Engine(EXACT.model_copy(update={"workers": 1}))
    next(ChangedOnly(engine, lambda images: images, 4, None).map(clips()))
    assert len(started) <= 2 * reuse.WAITING_BATCHES + 2


@pytest.mark.parametrize(
    ("extractor", "runtime", "expected"),
    [(boxes, EXACT, 6), (boxes, UNTUNED, 12), (exact_boxes, EXACT, 12)],
    ids=["tuned", "plain", "for the speaker"],
)
def test_a_stretch_that_two_spans_share_is_detected_once(tiny, tmp_path, monkeypatch, extractor, runtime, expected):
    """Each second is a shot of its own, whose frames differ a little."""
    frames = ((number / 10, grey(40 * (number // 10) + number % 10)) for number in range(60))
    write_clip(path := tmp_path / "scene.mp4", frames, np.zeros(0))
    asked = recipe("vision.detector", tiny["vision.detector"], runtime, fps=2, detector_size=64)
    detector = type(load(asked).encoder)
    detect = detector.__call__
    seen = []

    def counting(self, images, min_score):
        seen.extend({image.tobytes() for image in images})  # a batch is filled up with its last frame
        return detect(self, images, min_score)

    monkeypatch.setattr(detector, "__call__", counting)
    items = [Item({"cut": span}, path) for span in ([0, 4], [2, 6])]
    _, (_, beside) = extractor.extract(items, asked)
    assert len(seen) == expected
    ((_, alone),) = extractor.extract(items[1:], asked)
    np.testing.assert_equal(beside.arrays, alone.arrays)
