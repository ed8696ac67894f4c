"""What release 0.1 stored keeps opening. `tests/format_1` is that release's output: never write it again.

`tests/release_0_1` has its `params.yaml`, and comparators that it trained on the same features.
"""

import json

import pandas as pd
import pytest

from pipeline.api import AlignedDataset, Predictor
from pipeline.commands.compare import _load
from pipeline.config.params import Params, flatten
from pipeline.inference.ensemble import Ensemble
from pipeline.storage.folds import read_folds
from pipeline.storage.results import read_results
from pipeline.storage.store import Store
from tests.networks import CPU
from tests.support import ROOT, table_rows

STORED = ROOT / "tests" / "format_1"
RELEASE = ROOT / "tests" / "release_0_1"


def test_features_open():
    dataset = AlignedDataset(STORED)
    assert [dataset[n]["label"] for n in range(len(dataset))] == [0, 1, 0, 1, 0, 1]
    assert dataset[0]["tokens.video"].shape[1] == 16
    assert [sample.id for sample in read_folds(STORED / "features")[0][0].test] == ["s4", "s5"]


@pytest.mark.parametrize("model", ["cuci", "pcmnet"])
def test_checkpoints_give_the_stored_predictions(model):
    store = Store(STORED / "features" / "aligned")
    stored = pd.read_csv(STORED / "reports" / "predictions.csv").query("model == @model")
    found = Predictor(STORED, [model], device="cpu").ensembles[model]([store.read(id_) for id_ in stored.id])
    assert found[:, 1].tolist() == pytest.approx(stored.p_1.tolist(), abs=1e-4)
    assert read_results(STORED / "runs" / model)[0][0].ids == stored.id.tolist()


@pytest.mark.parametrize("model", ["tfn", "lmf", "mult", "misa"])
def test_comparators_give_the_stored_outputs(model):
    store, ((stored,), _) = Store(STORED / "features" / "aligned"), read_results(RELEASE / "runs" / model)
    found = Ensemble(RELEASE / "runs" / model, STORED, None, CPU)([store.read(id_) for id_ in stored.ids])
    assert found.numpy() == pytest.approx(stored.arrays["output"], abs=1e-5)


def test_the_released_params_run(project, tiny):
    project.params = Params.load(RELEASE / "params.yaml")
    released = {name: value for name, value in flatten(tiny).items() if name in flatten(project.params.values)}
    project.set(released | {"misa": {"width": 8}, "models": ["cuci", "pcmnet", "tfn", "lmf", "misa"], "split.folds": 2})
    project.with_table(table_rows(12), clips=True).build()
    assert {"misa", "probe_text"} <= set(project.report("metrics.json"))


def test_reports_open(monkeypatch):
    monkeypatch.chdir(STORED)
    assert set(_load(None).systems) == set(json.loads((STORED / "reports" / "metrics.json").read_text()))
