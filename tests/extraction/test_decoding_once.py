"""Decoding less changes no frame and no feature."""

import shutil

import av
import numpy as np
import pytest

from pipeline.cache.entries import Cache
from pipeline.extraction import people
from pipeline.media import pictures
from pipeline.media.decoding import decoded, picture_stream
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.runtime import executor
from tests.support import table_rows

STEADY, PAUSED = range(120), [*range(17), *range(60, 81), *range(83, 130, 2)]


def moving(path, numbers, options):
    texture = np.random.default_rng(0).integers(0, 255, (12, 60, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    with av.open(str(path), "w") as file:
        video = file.add_stream("libx264", rate=24, options={"x264-params": f"bframes=3:b-adapt=0:{options}"})
        video.height, video.width = 48, 64
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(texture[:, number : number + 64]), "rgb24")
            frame.pts = number
            file.mux(video.encode(frame))
        file.mux(video.encode())
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
@pytest.mark.parametrize("numbers", [STEADY, PAUSED])
@pytest.mark.parametrize("options", ["b-pyramid=normal", "b-pyramid=none:open-gop=1:keyint=18"])
def test_skipping_gives_the_same_frames(tmp_path, suffix, numbers, options):
    path = moving(tmp_path / f"a.{suffix}", numbers, options)
    for fps in (0.7, 2, 5, 30):
        for span in (None, (0.3, 2.1), (2.9, 4.5)):
            every, fewer = (
                [(time_s, to_rgb(own).tobytes()) for time_s, own in sample_frames(path, fps, span, skip)]
                for skip in (False, True)
            )
            assert fewer == every and (every or span)


def test_frames_are_skipped(tmp_path):
    path = moving(tmp_path / "a.mp4", STEADY, "b-pyramid=normal")
    with decoded(path, picture_stream, 0, lambda _: lambda time_s: int(time_s * 2)) as (_, frames):
        assert sum(1 for _ in frames) < 0.7 * len(STEADY)


@pytest.mark.parametrize(("kept_bytes", "again"), [(executor.ITEM_BYTES, 0), (1, 3)])
def test_a_clip_is_decoded_once_unless_it_is_long(project, monkeypatch, kept_bytes, again):
    decodings = []
    monkeypatch.setattr(people, "sample_frames", lambda *a, **k: decodings.append(a) or pictures.sample_frames(*a, **k))
    monkeypatch.setattr(executor, "ITEM_BYTES", kept_bytes)
    first = project.with_table(table_rows(3), clips=True).extract().store("vision").fingerprint
    assert len(decodings) == 3 + again
    shutil.rmtree(Cache.of(project.workspace, "crops").folder)
    assert project.run("vision").store("vision").fingerprint == first and len(decodings) == again + 6


def test_detection_does_not_need_the_crop_encoder(project):
    (project.folder / "wrong.pt").write_text("no weights")
    project.with_table(table_rows(1), clips=True)
    for fps, encoder in enumerate(("./absent", "wrong.pt"), 1):
        assert project.set({"vision.encoder": encoder, "vision.fps": fps}).run("ingest", "detect").rows("boxes")
