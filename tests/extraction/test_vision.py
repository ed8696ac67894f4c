"""Our detection and crop code against each library's own preprocessing and prediction."""

import shutil
from itertools import groupby

import cv2
import numpy as np
import open_clip
import pytest
import torch
import transformers as hf
from PIL import Image

from pipeline.benchmarks import plain
from pipeline.benchmarks.cold_run import best_overlaps
from pipeline.benchmarks.seeded import seeded_clip, seeded_yolo
from pipeline.encoders.weights import resolving as weights
from pipeline.extraction.extractor import load
from pipeline.extraction.people import best_first
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.messages.errors import DeadpanError
from tests.support import DEFAULTS, DEMO, table_rows
from tests.tiny_encoders import EXACT, FAST, ROUNDED, UNTUNED, pretrained, recipe

pytestmark = pytest.mark.e2e
VISION = DEFAULTS.values["vision"]
WIDE = to_rgb(next(sample_frames(DEMO / "context_final" / "demo_01_c.mp4", 1))[1])  # two people
NARROW = np.ascontiguousarray(WIDE[:, :360])


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeded")
    images = torch.from_numpy(np.stack([WIDE[:256, :448], WIDE[-256:, -448:]])).permute(0, 3, 1, 2) / 255
    paths = {
        "detector": seeded_yolo(folder / "yolo.pt", images),
        "encoder": seeded_clip(folder / "clip.safetensors"),
    }
    return {role: weights.resolve(str(path), folder, role) for role, path in paths.items()}


def loaded(param, found, runtime, **settings):
    own = load(recipe(param, found, runtime.model_copy(update={"batch_size": 2}), **settings))
    assert own.engine.untuned != runtime.tuned
    return own


def detect(found, frames, runtime=EXACT, size=640, min_score=None):
    own = loaded("vision.detector", found, runtime, detector_size=size)

    def infer(batch):
        rows = own.encoder(batch, min_score or own.encoder.default_min_score)
        return [best_first(each, *batch[0].shape[:2]) for each in rows]

    return [rows for _, alike in groupby(frames, np.shape) for rows in own.engine.run(infer, list(alike), 2)]


def encode(found, images, runtime=EXACT):
    own = loaded("vision.encoder", found, runtime)
    return own.engine.run(own.encoder, images, 2)


def cosine(a, b):
    a, b = a.astype(float), b.astype(float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_yolo_gives_the_boxes_of_the_same_frame_as_a_file(seeded, tmp_path):
    cv2.imwrite(str(tmp_path / "frame.png"), WIDE[..., ::-1])
    (result,) = plain.YOLO(seeded["detector"].path).predict(
        tmp_path / "frame.png", imgsz=448, classes=[0], device="cpu"
    )
    ours, swapped = detect(seeded["detector"], [WIDE, np.ascontiguousarray(WIDE[..., ::-1])], size=448)
    assert len(ours) > 0
    np.testing.assert_allclose(ours, result.boxes.data[:, :5], atol=0.05)
    assert swapped.shape != ours.shape or not np.allclose(swapped, ours, atol=0.05)


@pytest.mark.parametrize("runtime", [EXACT, UNTUNED], ids=["tuned", "plain"])
def test_yolo_gives_the_librarys_boxes_for_any_number_of_candidates(seeded, runtime):
    model, frame = plain.YOLO(seeded["detector"].path), np.ascontiguousarray(WIDE[:256, :448])
    with torch.no_grad():
        scores = model.model(torch.from_numpy(frame).permute(2, 0, 1)[None] / 255)[0][0, 4].sort(descending=True).values
    for count in range(21):
        cut = float(scores[count] + (scores[count - 1] if count else 1)) / 2
        (result,) = model.predict(frame[..., ::-1].copy(), imgsz=448, conf=cut, classes=[0], device="cpu")
        (ours,) = detect(seeded["detector"], [frame], runtime, 448, cut)
        assert (len(ours) > 0) == (count > 0)
        np.testing.assert_allclose(ours, result.boxes.data[:, :5], atol=0.05)


def test_an_apostrophe_in_the_path_of_the_weights(seeded, tmp_path):
    (folder := tmp_path / "Ann's models").mkdir()
    copy = shutil.copy(seeded["detector"].path, folder / "it's.pt")
    np.testing.assert_array_equal(*(detect(each, [WIDE], size=448) for each in (copy, seeded["detector"])))


def test_clip_untuned_is_the_librarys_call(seeded):
    (ours,) = encode(seeded["encoder"], [WIDE], UNTUNED)
    np.testing.assert_allclose(ours, plain.clip(seeded["encoder"].path)(WIDE), atol=1e-4)


def test_yolo_and_clip_give_the_same_bytes_once_their_checks_are_remembered(seeded):
    def after_a_load():
        load.cache_clear()
        return *detect(seeded["detector"], [WIDE], FAST, 448), *encode(seeded["encoder"], [WIDE], FAST)

    for checked, remembered in zip(after_a_load(), after_a_load(), strict=True):
        assert len(checked) > 0
        np.testing.assert_array_equal(remembered, checked)


def test_a_frame_alone_and_with_one_of_another_shape(seeded):
    (alone,), (_, together, _) = (
        detect(seeded["detector"], f, FAST, 448) for f in ([NARROW], [WIDE, NARROW, NARROW // 2])
    )
    assert len(alone) > 0
    np.testing.assert_array_equal(alone, together)


def test_clip_is_quickgelu_with_its_own_normalisation(seeded):
    images = [WIDE, WIDE[:, 40:171], WIDE[:9, :5]]
    reference = plain.clip(seeded["encoder"].path)
    for ours, fast, image in zip(
        encode(seeded["encoder"], images), encode(seeded["encoder"], images, FAST), images, strict=True
    ):
        assert cosine(ours, reference(image)) > 0.99999 and cosine(fast, ours) > 0.99
    gelu, _, prepare = open_clip.create_model_and_transforms("ViT-B-32", pretrained=str(seeded["encoder"].path))
    wrong, right = gelu.encode_image(prepare(Image.fromarray(WIDE))[None])[0].detach().numpy(), reference(WIDE)
    (ours,) = encode(seeded["encoder"], [WIDE])
    assert np.linalg.norm(ours - right) < 0.2 * np.linalg.norm(ours - wrong)


@pytest.mark.parametrize(
    ("name", "reference", "score"),
    [(VISION["detector"], plain.yolo, 0.25), (weights.STAND_INS["vision.detector"], plain.detr, 0.7)],
)
def test_pretrained_detectors_find_the_people(name, reference, score):
    expected = reference(pretrained(name).path, 640, score)(WIDE)
    (ours,) = detect(pretrained(name), [WIDE], FAST)
    sure = expected[expected[:, 4] > score + 0.1, :4]
    assert len(sure) >= 2 and min(best_overlaps(sure, ours[:, :4])) > 0.9


@pytest.mark.parametrize(
    ("name", "reference"), [(VISION["encoder"], plain.clip), (weights.STAND_INS["vision.encoder"], plain.image)]
)
def test_pretrained_crop_encoders(name, reference):
    left, right = encode(pretrained(name), [WIDE[:, :240], WIDE[:, 240:]], FAST)
    assert cosine(left, reference(pretrained(name).path)(WIDE[:, :240])) > 0.99 > cosine(left, right)


@pytest.mark.parametrize("variant", [{}, {"use_swiglu_ffn": True, "qkv_bias": False}])
def test_dino_gives_the_class_token_of_the_library(tiny, tmp_path, variant):
    torch.manual_seed(0)
    model = hf.Dinov2Model(hf.Dinov2Config.from_pretrained(tiny["vision.encoder"], **variant)).eval()
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(std=0.5)
    model.save_pretrained(shutil.copytree(tiny["vision.encoder"], tmp_path / "dino"))
    pixels, encoder = torch.randn(2, 3, 28, 28), loaded("vision.encoder", tmp_path / "dino", EXACT).encoder
    ours = encoder.model(pixels)
    torch.testing.assert_close(ours, model(pixels).pooler_output, atol=1e-4, rtol=0)


def test_detr_rounds_little_and_in_fp32_not_at_all():
    found = pretrained(weights.STAND_INS["vision.detector"])
    expected, features = plain.detr(found.path, 640, 0.7)(WIDE), []
    for runtime in (EXACT, ROUNDED):
        backbone = loaded("vision.detector", found, runtime).encoder.body.backbone.model
        hook = backbone.register_forward_hook(lambda _, inputs, maps: features.append(maps[-1].float()))
        (ours,) = detect(found, [WIDE], runtime)
        hook.remove()
        if runtime is EXACT:
            np.testing.assert_allclose(ours, best_first(expected, *WIDE.shape[:2]), atol=0.5)
    exact, rounded = features
    assert (rounded - exact).norm() < 0.02 * exact.norm()


def test_yolo_and_clip_files_run_through_the_stages(project, seeded):
    project.with_table(table_rows(1)).set({f"vision.{role}": found.name for role, found in seeded.items()})
    shutil.copy(DEMO / "context_final" / "demo_01_c.mp4", project.raw / "own" / "s0.mp4")
    project.set({"data.modalities": ["text", "video"], "vision.detector_size": 448, "vision.max_people": 1})
    project.set({"audio.trim_to_speech": False}).extract()
    frames = sum(frame["part"] == "utterance" for frame in project.rows("frames"))
    assert project.store().read("s0")["utterance.video"].shape == (frames, 512)


@pytest.mark.parametrize("role", ["detector", "encoder"])
def test_a_file_that_holds_no_weights(project, role):
    (project.folder / "wrong.pt").write_text("no weights")
    with pytest.raises(DeadpanError, match=rf"wrong\.pt (.|\n)*Correct vision\.{role}"):
        project.with_table(table_rows(1), clips=True).set({f"vision.{role}": "wrong.pt"}).extract()


@pytest.mark.parametrize(
    ("policy", "synthetic", "allowed"),
    [("demo", True, True), ("demo", False, False), ("always", False, True), ("never", True, False)],
)
def test_stand_ins_follow_the_policy_and_are_loud(project, tiny, monkeypatch, capsys, policy, synthetic, allowed):
    monkeypatch.setitem(weights.STAND_INS, "vision.detector", tiny["vision.detector"])
    project.with_table(table_rows(1), clips=True).set({"vision.detector": "absent.pt", "vision.stand_ins": policy})
    if synthetic:
        (project.raw / "own" / "SYNTHETIC.md").touch()
    if allowed:
        assert project.extract().store().meta["encoders"]["vision.detector"]["stands_in_for"] == "absent.pt"
        assert "STANDS IN" in capsys.readouterr().err
    else:
        with pytest.raises(DeadpanError, match=r"absent\.pt.*local copy.*vision\.stand_ins=always"):
            project.extract()
