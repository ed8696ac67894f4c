"""What releases 0.2 and 0.3 stored keeps opening. `tests/release_0_*` are their output: never write them again.

They were made from the clips and the tiny encoders of `tests/release_44fe55a`. `answer.json` is what `predict` printed.
"""

import json
import shutil
import subprocess

import pytest

from pipeline.api import AlignedDataset, Predictor
from pipeline.commands.compare import compare
from pipeline.runtime import devices
from pipeline.storage.results import read_results
from pipeline.storage.store import Store
from tests.support import COMMIT, ROOT

pytestmark = pytest.mark.e2e
INPUTS = ROOT / "tests" / "release_44fe55a"


@pytest.fixture(params=["release_0_2", "release_0_3"])
def old(request, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests" / request.param, tmp_path / "old")
    for name in ("raw", "encoders"):
        shutil.copytree(INPUTS / name, folder / name)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("model", ["cuci", "pcmnet"])
def test_checkpoints_give_their_stored_outputs(old, model):
    store = Store(old / "features" / "aligned")
    for result in read_results(old / "runs" / model):
        ensemble = Predictor(old, [model], result.fold, "cpu").ensembles[model]
        found = ensemble([store.read(id_) for id_ in result.ids])
        assert found.numpy() == pytest.approx(result.arrays["output"], abs=1e-4)


@pytest.mark.parametrize("packed", [False, True])
def test_a_clip_without_context_gets_the_answer_that_it_got(old, packed, monkeypatch):
    monkeypatch.setattr(devices, "_fastest_precision", lambda device: "fp32")  # as where it was stored
    shutil.unpack_archive(old / "packed.zip", old)
    predictor = Predictor.from_pretrained(old / "packed", device="cpu") if packed else Predictor(old, device="cpu")
    prediction = predictor.predict("raw/other/o0.mp4", "Sure.")
    before = json.loads((old / "answer.json").read_text())["models"]
    assert prediction.warnings == []
    for model in ("cuci", "pcmnet"):
        assert prediction.models[model].probabilities == pytest.approx(before[model]["probabilities"], abs=1e-3)


def test_features_and_reports_open(old):
    dataset = AlignedDataset()
    assert [dataset[n]["label"] for n in range(len(dataset))] == [0, 1] * 4
    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True)
    assert "0 paired predictions flipped" in compare("HEAD", None)
