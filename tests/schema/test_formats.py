"""What release 0.1 stored keeps opening. `tests/format_1` is that release's output: never write it again."""

import json
import shutil
import subprocess

import pandas as pd
import pytest

from pipeline.api import AlignedDataset, Predictor, splits
from pipeline.config.params import Params, flatten
from pipeline.storage.results import read_results
from pipeline.storage.store import Store
from tests.releases import stored
from tests.support import COMMIT, ROOT, invoke, table_rows

pytestmark = pytest.mark.e2e
FORMAT_1 = ROOT / "tests" / "format_1"


def test_features_open():
    dataset = AlignedDataset(FORMAT_1)
    assert [dataset[n]["label"] for n in range(len(dataset))] == [0, 1, 0, 1, 0, 1]
    assert dataset[0]["tokens.video"].shape[1] == 16
    assert [sample["id"] for sample in splits(fold=0, project=FORMAT_1)[2]] == ["s4", "s5"]


@pytest.mark.parametrize("model", ["cuci", "pcmnet"])
def test_checkpoints_give_the_stored_predictions(model):
    store = Store(FORMAT_1 / "features" / "aligned")
    before = pd.read_csv(FORMAT_1 / "reports" / "predictions.csv").query("model == @model")
    found = Predictor(FORMAT_1, [model], device="cpu").ensembles[model]([store.read(id_) for id_ in before.id])
    assert found[:, 1].tolist() == pytest.approx(before.p_1.tolist(), abs=1e-4)
    assert read_results(FORMAT_1 / "runs" / model)[0].ids == before.id.tolist()


@pytest.mark.parametrize("model", ["tfn", "lmf", "mult", "misa"])
def test_rivals_give_the_stored_outputs(model, tmp_path):
    shutil.copytree(FORMAT_1 / "features", tmp_path / "features")
    shutil.copytree(stored("release_0_1") / "runs", tmp_path / "runs")
    store, (before,) = Store(tmp_path / "features" / "aligned"), read_results(tmp_path / "runs" / model)
    found = Predictor(tmp_path, [model], device="cpu").ensembles[model]([store.read(id_) for id_ in before.ids])
    assert found.numpy() == pytest.approx(before.arrays["output"], abs=1e-5)


def test_the_released_params_run(project, tiny):
    project.params = Params.load(stored("release_0_1") / "params.yaml")
    released = {name: value for name, value in flatten(tiny).items() if name in flatten(project.params.values)}
    project.set(released | {"misa": {"width": 8}, "models": ["cuci", "pcmnet", "tfn", "lmf", "misa"], "split.folds": 2})
    project.with_table(table_rows(12), clips=True).build()
    assert {"misa", "probe_text"} <= set(project.report("metrics.json"))


def test_reports_open(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1 / "reports", tmp_path / "reports")
    monkeypatch.chdir(tmp_path)
    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True)
    printed = invoke(["compare", "HEAD"], catch_exceptions=False).stdout
    for model, title in {"cuci": "CUCI-Net", "pcmnet": "PC-MNet"}.items():
        score = json.loads((tmp_path / "reports" / "metrics.json").read_text())[model]["f1_weighted"]
        assert any((model in line or title in line) and f"{score:.1f}" in line for line in printed.splitlines())
