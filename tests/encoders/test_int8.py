"""int8 keeps to its bounds, or gives way."""

import shutil

import numpy as np
import pytest
import torch

from pipeline.api import Predictor
from pipeline.encoders.fast import onednn
from pipeline.encoders.fast import onednn as int8
from pipeline.extraction import int8_check
from pipeline.extraction.extractor import load
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.runtime.devices import cpu_has
from tests.support import DEMO, Project, table_rows, write_table
from tests.tiny_encoders import EXACT, UNTUNED, pretrained, recipe

pytestmark = pytest.mark.skipif(not cpu_has("avx2"), reason="int8 needs an x86 CPU")
INT8 = EXACT.model_copy(update={"precision": "int8"})
CLIP = DEMO / "context_final" / "demo_01_c.mp4"


@pytest.fixture
def small(project, monkeypatch):
    """The tiny encoders' layers count as wide."""
    monkeypatch.setattr(onednn, "NARROWEST_INT8", 8)
    load.cache_clear()
    yield project.with_table(table_rows(3), clips=True).set({"runtime.precision": "int8", "runtime.device": "cpu"})
    load.cache_clear()


def in_int8(project):
    encoders = project.store().meta["encoders"]
    return {param for param, own in encoders.items() if all(how.startswith("int8") for how in own["computed_in"])}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16][: 1 + cpu_has("avx512_bf16")])
@pytest.mark.parametrize("largest", [63, None])
@torch.no_grad()
def test_a_layer_bears_large_channels_and_inputs_that_calibration_never_saw(monkeypatch, dtype, largest):
    if largest:
        monkeypatch.setattr(int8, "largest_weight", lambda: largest)
    torch.manual_seed(0)
    linear, spread = torch.nn.Linear(256, 256), torch.ones(256)
    spread[:3], linear.weight[:, :3] = 200, linear.weight[:, :3] / 200
    x = torch.randn(40, 256) * spread * torch.logspace(0, 2, 40)[:, None]
    expected = linear(x)
    with int8.collecting():
        layer = int8.Int8Linear(linear.to(dtype), 40)
    layer((torch.randn(200, 256) * spread).to(dtype))
    layer.quantise()
    found = layer(x.to(dtype))
    assert 0.002 < ((found - expected).norm(dim=1) / expected.norm(dim=1)).max() < 0.03
    assert torch.equal(layer(torch.cat([x[:1], torch.zeros(39, 256)]).to(dtype))[0], found[0])


CALLS = {
    "text": lambda own: own([own.tokenize(["Lost", "again?"], ["What", "a", "lovely", "surprise."])])[0],
    "vision": lambda own: own([to_rgb(next(sample_frames(CLIP, 1))[1])]),
}


@pytest.mark.parametrize(
    ("param", "name"),
    [
        ("text.dialogue_encoder", "albert/albert-base-v2"),
        ("vision.encoder", "facebook/dinov2-small"),
    ],
)
@torch.no_grad()
def test_pretrained_encoders_in_int8(param, name):
    ours, exact = (load.__wrapped__(recipe(param, pretrained(name), runtime)) for runtime in (INT8, UNTUNED))
    call = CALLS[param.partition(".")[0]]
    assert ours.meta["computed_in"].startswith("int8 and ")
    assert 0.98 < int8_check.pooled_cosine(call(ours.encoder), call(exact.encoder)) < 0.99999


def test_a_verdict_is_kept_and_features_do_not_depend_on_the_other_samples(small, tiny, monkeypatch):
    first = small.set({"models": ["lmf"], "split.folds": 2}).extract().store().read("s0")
    assert in_int8(small) == {"text.turn_encoder", "text.dialogue_encoder", "vision.encoder"}
    alone = Project(small.folder / "alone", tiny).with_table(table_rows(1), clips=True)
    again = alone.set({"runtime.precision": "int8", "runtime.device": "cpu"}).extract().store().read("s0")
    assert all(np.array_equal(first[name], again[name], equal_nan=True) for name in first)

    monkeypatch.setattr(int8_check, "_reason_against", lambda *_: "it was tried again")
    write_table(small.raw / "own" / "samples.csv", table_rows(3)[1:])
    shutil.rmtree(small.workspace.cache_folder)  # as for a colleague who has pulled the features
    shutil.rmtree(small.workspace.cache_folder.with_name(".served"))
    assert "text.turn_encoder" in in_int8(small.extract())


def test_an_encoder_that_misses_its_bound_gives_the_features_of_auto(small, monkeypatch, capsys):
    forward = int8.Int8Linear.forward
    monkeypatch.setattr(
        int8.Int8Linear,
        "forward",
        lambda own, x: forward(own, x) if own.linear else forward(own, x) + torch.randn_like(forward(own, x)),
    )
    stored = small.extract().store().read("s0")
    assert in_int8(small) == set()
    assert capsys.readouterr().err.count("does not run in int8: against fp32, the lowest cosine is") == 3
    entries = [small.entries(kind) for kind in ("text", "audio", "boxes", "crops")]
    usual = small.set({"runtime.precision": "auto"}).extract().store().read("s0")
    assert all(np.array_equal(stored[name], usual[name], equal_nan=True) for name in usual)
    assert entries == [small.entries(kind) for kind in ("text", "audio", "boxes", "crops")]


def test_an_encoder_without_int8_says_so_and_the_models_train(project, capsys):
    project.with_table(table_rows(20)).set({"runtime.precision": "int8", "models": ["lmf"]}).build()
    assert "has no int8 path" in capsys.readouterr().err and "lmf" in project.report("metrics.json")
    Predictor(project.folder).predict(text="Oh, great.")
    assert "int8" not in capsys.readouterr().err
