"""What release 0.1 stored keeps opening. `tests/format_1` is that release's output: never write it again."""

import json

import pandas as pd
import pytest

from pipeline.api import AlignedDataset, Predictor
from pipeline.commands.compare import _load
from pipeline.core.store import Store
from pipeline.evaluation.folds import read_folds
from pipeline.evaluation.results import read_results
from tests.support import ROOT

STORED = ROOT / "tests" / "format_1"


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


def test_reports_open(monkeypatch):
    monkeypatch.chdir(STORED)
    assert set(_load(None).systems) == set(json.loads((STORED / "reports" / "metrics.json").read_text()))
