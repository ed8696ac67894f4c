"""Several labels a sample, and test samples without a label, in the commands and the API."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.api import AlignedDataset, DeadpanError, Predictor, collate, splits
from pipeline.commands.export import export
from pipeline.inference.queries import Answer, answer_of
from pipeline.schema.dataset import Dataset
from tests.inference.test_pack import deadpan
from tests.support import make_clip, table_rows, write_table

LABELS = ["anger,joy", "joy", "fear,anger", "fear"]


def test_each_label_is_present_from_a_probability_of_a_half():
    dataset = Dataset("d", "table", "emotion", ["anger", "fear", "joy"], ["text"], "mask", multi_label=True)
    assert answer_of([0.5, 0.49, 0.9], dataset) == Answer(
        ["anger", "joy"], None, {"anger": 0.5, "fear": 0.49, "joy": 0.9}
    )
    assert answer_of([0.1, 0.2, 0.3], dataset).label == []


def test_several_labels_a_sample(project):
    rows = table_rows(24, label=lambda n: LABELS[n % 4])
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2, "data.task": "emotion"}).build()
    _, _, test, classes = splits(0)
    first = test[0]
    assert [name for name, present in zip(classes, first["target"], strict=True) if present] == first["label"]
    assert collate([first, test[1]])["target"].dtype == torch.float32

    stored = pd.read_csv("reports/predictions.csv").query("model == 'lmf'").set_index("id").loc[first["id"]]
    answer = Predictor(fold=0).predict(text=rows[int(first["id"][1:])]["text"]).models["lmf"]
    assert answer.probabilities == pytest.approx({name: stored[f"p_{name}"] for name in classes}, abs=1e-3)
    assert f"emotion = {', '.join(first['label'])}." in Path(deadpan("explain", first["id"]).stdout.strip()).read_text()

    make_clip(project.folder / "b" / "a.webm", 3)
    lines = table_rows(
        3, text=lambda n: f"new {n}", label=lambda n: LABELS[n], clip="a.webm", start=int, end=lambda n: n + 1
    )
    deadpan("predict", write_table(project.folder / "b" / "s.csv", lines), "-o", "timeline.html")
    assert "anger, fear</td>" in Path("timeline.html").read_text()

    single = write_table(
        project.folder / "c" / "s.csv", table_rows(6, id=lambda n: f"n{n}", text=lambda n: f"new {n}", label="joy")
    )
    deadpan("pack", "pack")
    for source in ([], ["--from", "pack"]):
        assert {"lmf", "majority"} <= set(json.loads(deadpan("evaluate", single, "--json", *source).stdout))

    export(Path("all.npz"), None)
    assert np.load("all.npz")["target"][0].tolist() == [1, 0, 1]
    with pytest.raises(DeadpanError, match="MMSA takes one label a sample"):
        export(Path("fold.pkl"), None)


def test_withheld_test_labels(project):
    def rows(count, **columns):
        return table_rows(count, label=lambda n: n % 2 if n < count - 4 else "", **columns)

    project.with_table(rows(20, split=lambda n: ["train", "train", "train", "valid", "test"][n // 4]))
    project.set({"models": ["lmf"]}).build()
    hidden = [f"s{n}" for n in range(16, 20)]
    assert [sample["id"] for sample in AlignedDataset() if sample["label"] is None] == hidden
    assert [sample["id"] for sample in splits(0).test if sample["target"] == -100] == hidden
    export(Path("all.npz"), None)
    assert np.load("all.npz")["target"].tolist() == [0, 1] * 8 + [-100] * 4
    assert "Its label is withheld" in Path(deadpan("explain", "s17").stdout.strip()).read_text()

    other = rows(10, id=lambda n: f"n{n}", text=lambda n: f"new {n}", split=lambda n: "train" if n < 6 else "test")
    result = deadpan("evaluate", write_table(project.folder / "b" / "s.csv", other))
    assert "6 samples scored" in result.stdout
    assert len(pd.read_csv("reports/evaluations/s.csv").query("model == 'lmf'")) == 10
