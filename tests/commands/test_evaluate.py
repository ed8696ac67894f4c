"""`deadpan evaluate`: trained models on another dataset."""

import json
import shutil

import pandas as pd
import pytest

from pipeline.api import Predictor, Query
from pipeline.commands.evaluate import evaluate
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from tests.support import DEMO, make_clip, table_rows, write_table


def scores(folder, capsys):
    evaluate(folder, "auto", Reading(), None, as_json=True)
    out, err = capsys.readouterr()
    return json.loads(out), err


def test_scores_are_those_of_predict_and_known_samples_are_named(demo, tmp_path, capsys):
    rows = table_rows(6, id=lambda n: f"demo_0{n + 1}")  # the training data's ids, for other lines
    rows[0]["text"] = "Wonderful! I love a good leak"
    folder = write_table(tmp_path / "other" / "s.csv", rows).parent
    for n, row in enumerate(rows[:-1]):
        make_clip(folder / f"{row['id']}.mp4", seed=n)
    shutil.copy(DEMO / "utterances_final" / "demo_09.mp4", folder / "demo_02.mp4")
    found, warnings = scores(folder, capsys)
    assert list(found) == list(demo.report("metrics.json"))
    assert "demo_01 shares the line with demo_01" in warnings and "demo_02 shares the clip with demo_09" in warnings
    assert "1 clips" in warnings and "| demo_02 | demo_09 | the clip |" in demo.report("evaluations/other.md")
    table = pd.read_csv(demo.reports / "evaluations" / "other.csv").query("model == 'cuci'").set_index("id")
    assert list(table.index) == ["demo_03", "demo_04", "demo_05", "demo_06"]
    assert found["cuci"]["accuracy"] == pytest.approx(100 * (table.label == table.prediction).mean())
    (answer,) = Predictor(models=["cuci"]).predict_many([Query(folder / "demo_03.mp4", rows[2]["text"])])
    assert table.p_1["demo_03"] == pytest.approx(answer.models["cuci"].probabilities["1"], abs=1e-3)


def test_what_cannot_be_scored_is_refused(demo, tmp_path, capsys):
    with pytest.raises(DeadpanError, match="trained on all 30 samples"):
        scores(DEMO, capsys)
    with pytest.raises(DeadpanError, match="trained with audio, and no clip"):
        scores(write_table(tmp_path / "s.csv", table_rows(4)), capsys)


def test_baselines_are_fitted_on_the_training_data_and_stale_features_are_refused(project, capsys):
    def rows(flip, **columns):
        return table_rows(24, speaker=lambda n: "AB"[(n + flip) % 2], **columns)

    project.with_table(rows(0)).set({"models": ["lmf"], "split.folds": 2, "train.seeds": [0, 1]}).build()
    other = write_table(project.folder / "b" / "s.csv", rows(1, text=lambda n: f"so {'x' * n}", id=lambda n: f"n{n}"))
    capsys.readouterr()
    assert scores(other, capsys)[0]["speaker_only"]["accuracy"] == 0
    assert "between the 2 seeds" in project.report("evaluations/s.md")
    one_class = write_table(project.folder / "c" / "s.csv", table_rows(5, text="so what", label=1, id=lambda n: n))
    assert "auc" not in scores(one_class, capsys)[0]["lmf"]
    project.set({"split.seed": 1}).run("split")
    with pytest.raises(DeadpanError, match="not what the models were trained on"):
        scores(other, capsys)


def test_an_unknown_class_is_named(project, capsys):
    rows = table_rows(12, label=lambda n: ["joy", "fear"][n % 2])
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2, "data.task": "emotion"}).build()
    other = write_table(project.folder / "b" / "s.csv", table_rows(4, label=lambda n: ["joy", "anger"][n % 2]))
    with pytest.raises(DeadpanError, match="labels anger, and the models know only fear, joy"):
        scores(other, capsys)
