"""Crops, tracks, and who speaks."""

import cv2
import numpy as np
import pytest

from pipeline.api import Predictor, Query
from pipeline.extraction import speaker
from pipeline.extraction.crops import crop_of
from pipeline.extraction.people import chosen_boxes, is_cut, link, thumbnail
from pipeline.media.writing import write_clip
from pipeline.messages.errors import DeadpanError
from pipeline.schema.feature_stores import Box
from pipeline.storage.store import Store
from tests.support import table_rows, tone
from tests.tiny_encoders import pretrained

SECONDS, FPS = 4, 25
LEFT, RIGHT = [10, 20, 150, 240], [170, 20, 310, 240]


@pytest.mark.parametrize("box", [(40, 10, 70, 130), (0, 0, 30, 150), (10, 60, 190, 140), (170, 0, 200, 150)])
def test_face_and_whole_crops_are_squares_that_keep_the_head(box):
    image, middle = np.zeros((150, 200, 3), np.uint8), (box[0] + box[2]) // 2
    image[box[1] + 2 : box[1] + 14, middle - 5 : middle + 5] = 255
    face, whole, centre = (crop_of(image, box, kind) for kind in ("face", "whole", "centre"))
    for crop in (face, whole):
        assert crop.shape[0] == crop.shape[1] and (crop == 255).sum() == (image == 255).sum()
    assert len(face) < len(whole) == max(centre.shape)
    np.testing.assert_array_equal(centre, image[box[1] : box[3], box[0] : box[2]])


def test_tracks_follow_people_through_a_miss_and_end_with_the_shot():
    def frame(*lefts):
        return np.array([[x, 0, x + 50, 100, 0.9] for x in lefts]).reshape(-1, 5)

    frames = [frame(0, 100), frame(110, 10), frame(20), frame(120, 30, 300), frame(), frame(120, 30)]
    tracks = link(frames, [False] * 5 + [True])
    assert [own.tolist() for own in tracks] == [[0, 1], [1, 0], [0], [1, 0, 2], [], [3, 4]]


def test_a_cut_is_not_a_step_or_a_flash():
    room, other = (
        np.random.default_rng(n).integers(60, 130, (9, 16, 3), np.uint8).repeat(10, 0).repeat(10, 1) for n in (0, 1)
    )
    changed = [np.roll(room, 2, 1), room + 20, other]
    assert [is_cut(thumbnail(room), thumbnail(image)) for image in changed] == [False, False, True]


def test_people_keep_their_slots_and_the_speaker_is_first():
    def slots(people, most, speaks=None):
        frames = [[(0, 0.9), (1, 0.8), (2, 0.7)], [(2, 0.95), (1, 0.9), (0, 0.5)], [(1, 0.9), (0, 0.6)]]
        boxes = [
            Box(number, number / 2, rank, 0, 0, 9, 9, score, track, speaks and speaks[track])
            for number, frame in enumerate(frames)
            for rank, (track, score) in enumerate(frame)
        ]
        chosen = chosen_boxes(boxes, people, most)
        return [[box.track for box in chosen if box.frame == number] for number in range(3)]

    assert slots("all", 2) == [[0, 1]] * 3
    assert slots("all", 2, [0.6, 0.1, 0.9]) == [[2, 1], [2, 1], [0, 1]]
    assert slots("speaker", 3, [0.4, 0.1, 0.9]) == [[2], [2], []]
    assert slots(None, 2) == [[0, 1], [2, 1], [1, 0]]  # a checkpoint without the setting


def syllables(seed):
    """From 0 to 1, for each sample of the sound."""
    knots = np.random.default_rng(seed).random(SECONDS * 8 + 1)
    return np.interp(np.arange(SECONDS * 16_000), np.linspace(0, SECONDS * 16_000, len(knots)), knots)


def talking(path, openings, voice, lag_s=0.0):
    """Two drawn faces whose mouths open so, with noise that swells as `voice`."""

    def frame(number):
        image = np.full((240, 320, 3), 70, np.uint8)
        for x, opening in zip((80, 240), openings, strict=True):
            drop = round(16 * 9 * opening[number * 16_000 // FPS])  # in sixteenths of a pixel
            cv2.ellipse(image, (x, 75), (38, 52), 0, 0, 360, (215, 170, 140), -1)
            cv2.ellipse(image, (x, 28), (40, 16), 0, 0, 360, (50, 30, 20), -1)
            for side in (-16, 16):
                cv2.ellipse(image, (x + side, 62), (8, 4), 0, 0, 360, (240, 240, 240), -1)
                cv2.circle(image, (x + side, 62), 4, (30, 20, 20), -1)
                cv2.line(image, (x + side - 9, 53), (x + side + 9, 53), (60, 40, 30), 3)
            cv2.ellipse(image, (x, 83), (7, 3), 0, 0, 360, (160, 110, 90), -1)
            cv2.ellipse(
                image, (16 * x, 16 * 99 + drop // 2), (224, 32 + drop // 2), 0, 0, 360, (90, 20, 30), -1, shift=4
            )
        return number / FPS, cv2.GaussianBlur(image, (0, 0), 1.2)

    wave = np.roll(tone(SECONDS) * voice**2, round(lag_s * 16_000)).astype(np.float32)
    write_clip(path, map(frame, range(SECONDS * FPS)), wave)
    rows = [[track, n / 2, *box] for n in range(2 * SECONDS) for track, box in enumerate((LEFT, RIGHT))]
    return speaker.speaking(path, None, rows, 2)[:2]


@pytest.mark.parametrize(("side", "lag_s"), [(0, 0), (1, 0), (1, 0.2)])
def test_the_speaker_is_the_mouth_that_moves_with_the_sound(tmp_path, side, lag_s):
    pytest.importorskip("yuface")
    openings = [syllables(0), syllables(1)]
    scores = talking(tmp_path / "a.mp4", openings, openings[side], lag_s)
    assert scores[side] > 0.99 > scores[1 - side]


def test_nobody_speaks_with_a_still_mouth_or_without_sound(tmp_path):
    pytest.importorskip("yuface")
    assert talking(tmp_path / "a.mp4", [0 * syllables(0)] * 2, syllables(0)).max() < 0.5
    assert talking(tmp_path / "b.mp4", [syllables(0), syllables(1)], 0 * syllables(0)).max() == 0


@pytest.fixture
def without_yuface(monkeypatch):
    monkeypatch.setattr(speaker, "find_spec", lambda _: None)
    speaker._face_model.cache_clear()
    yield
    speaker._face_model.cache_clear()


def test_opencv_runs_the_face_model_on_any_python(without_yuface, tmp_path):
    pretrained(speaker.WEIGHTS)
    openings = [syllables(0), syllables(1)]
    left, right = talking(tmp_path / "a.mp4", openings, openings[1])
    assert right > 0.99 > left
    assert [len(found) for found in speaker.find_faces(np.zeros((128, 128, 3), np.uint8))] == [0, 0]


def test_without_the_face_model(without_yuface, monkeypatch):
    monkeypatch.setattr(speaker, "WEIGHTS", "./absent.onnx")
    with pytest.raises(DeadpanError, match=r"face model.*Connect to huggingface.co.*find_speaker=false"):
        speaker.find_faces(np.zeros((8, 8, 3), np.uint8))


def test_the_speaker_alone_from_training_to_predict(project, monkeypatch, capsys):
    calls = []

    def second_track_speaks(clip, cut, boxes, fps):
        calls.append(clip.name)
        return np.array([0.9 * (box[0] == 1 and clip.name != "s0.mp4") for box in boxes], np.float32)

    monkeypatch.setattr(speaker, "speaking", second_track_speaks)
    project.with_table(table_rows(12), clips=True).set({"split.folds": 2, "audio.trim_to_speech": False}).extract()
    assert not calls and {box["speaking"] for box in project.rows("boxes")} == {None}
    with_reuse = project.entries("boxes")

    project.set({"vision.people": "speaker"}).build()
    assert len(project.entries("boxes")) == 2 * len(with_reuse)
    assert "nobody who is visible speaks in 2 of 24 clips" in capsys.readouterr().err
    assert project.report("details.json")["audit"]["no_visible_speaker"] == [
        {"id": "s0", "part": part} for part in ("context", "utterance")
    ]
    assert [project.store().read(id_)["utterance.video.index"].tolist() for id_ in ("s0", "s1")] == [[], [0, 1]]
    predictor = Predictor(project.folder)
    warned = [predictor.predict(project.raw / "own" / f"{id_}.mp4", "a line").warnings for id_ in ("s0", "s1")]
    assert "Nobody who is visible" in warned[0][0] and warned[1] == []


def test_a_checkpoint_keeps_its_crop_when_the_params_change(project):
    def rows(predictor):
        sample = predictor.to_sample(Query(project.raw / "own" / "s1.mp4", "line b 1"), "s1")
        with predictor.extracted([sample]) as workspace:
            return Store(workspace.features / "aligned").read("s1")["utterance.video"]

    project.with_table(table_rows(12), clips=True).set({"split.folds": 2, "vision.crop": "whole"}).run().train()
    whole, predictor = project.store().read("s1")["utterance.video"], Predictor(project.folder)
    centre = (
        project.set({"vision.crop": "centre", "vision.people": None}).extract().store().read("s1")["utterance.video"]
    )
    np.testing.assert_array_equal(rows(predictor), whole)
    assert not np.array_equal(whole, centre)
