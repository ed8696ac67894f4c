import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from pipeline.evaluation.metrics.uncertainty import holm
from pipeline.messages.errors import DeadpanError
from pipeline.studies.arms import train_arms
from pipeline.studies.declaration import expand, read_study
from pipeline.studies.study import study
from tests.support import ROOT, make_clip, table_rows

QUICK = ["train.epochs=1", "split.protocol=speaker_independent", "split.held_out_show=STUDIO", "split.folds=2"]
LONG = ("rivals", "shortcuts", "modalities", "depth", "defaults")
SHIPPED = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] if path.stem in LONG else [])
    for path in sorted(ROOT.glob("studies/*.yaml"))
]


@pytest.mark.parametrize("path", SHIPPED)
def test_every_shipped_study_runs_on_the_demo(demo, path):
    study(path.stem, QUICK)
    declared = read_study(path)
    rows = list(csv.DictReader(demo.report(f"studies/{path.stem}.csv").splitlines()))
    assert {row["variant"] for row in rows} == {"full model", *declared.variants, *declared.at_test}
    assert any(row["p"] for row in rows) and all(float(row["low"]) <= float(row["high"]) for row in rows if row["low"])
    assert all("synthetic" in demo.report(f"studies/{path.stem}.{kind}") for kind in ("md", "svg", "tex"))


def test_a_configuration_is_never_trained_twice(demo, tmp_path, capsys):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "title: Mine\nmodels: [pcmnet]\nvariants:\n"
        "  same: {model.layers: 2}\n  a: {train.lr: 0.01}\n  b: {train: {lr: 1e-2}}"
    )
    for trained in (5, 0):  # the full model is the pipeline's own
        study(str(path), [])
        assert f"Trained {trained} folds" in capsys.readouterr().out
    assert float(rows_of(demo, "mine")["full model"]["mean"]) == demo.report("metrics.json")["pcmnet"]["f1_weighted"]


def test_what_cannot_apply_is_skipped_and_what_is_wrong_is_named(project):
    project.with_demo().with_table(table_rows(12)).set({"split.folds": 2, "models": ["pcmnet"]})
    study("comparators", [])
    assert "Skipped comparator (mult): its attention needs two modalities" in project.report("studies/comparators.md")
    (project.folder / "bad.yaml").write_text("title: Bad\nvariants:\n  deep: {model.layers: many}")
    with pytest.raises(DeadpanError, match=r"bad\.yaml, variant 'deep'(.|\n)*model\.layers is 'many'"):
        study("bad.yaml", [])


def rows_of(project, name, metric="f1_weighted"):
    rows = csv.DictReader(project.report(f"studies/{name}.csv").splitlines())
    return {row["variant"]: row for row in rows if row["metric"] == metric}


@pytest.mark.parametrize(("name", "repeats", "trained"), [("cuci_ablations", 5, 6), ("pcmnet_ablations", 1, 7)])
def test_on_text_alone_idle_ablations_are_marked_and_not_trained(project, capsys, name, repeats, trained):
    project.with_demo().with_table(table_rows(20, split=lambda n: "test" if n < 8 else "train"))
    study(name, [])
    assert f"Trained {trained} folds" in capsys.readouterr().out
    rows = rows_of(project, name).values()
    same = [row for row in rows if row["remark"] == "same as the full model"]
    assert len(same) == repeats == project.report(f"studies/{name}.md").count("| same as the full model |")
    tested = [row for row in rows if row["p"]]
    assert len(tested) == trained - 1
    assert [float(row["p_holm"]) for row in tested] == holm([float(row["p"]) for row in tested])


def test_both_subsets_and_macro_f1(project):
    rows = table_rows(40, label=lambda n: n % 3 - 1, sarcasm=lambda n: n % 2)
    project.with_demo().with_table(rows).set({"data.task": "sentiment", "split.folds": 2, "models": ["lmf"]}).build()
    (project.folder / "one.yaml").write_text("title: One\nvariants:\n  rank 1: {lmf.rank: 1}")
    study("one.yaml", [])
    full = {row.metric: row.mean for row in pd.read_csv(project.reports / "studies/one.csv")[::-1].itertuples()}
    table = pd.read_csv(project.reports / "predictions.csv")
    plain = table[(table.model == "lmf") & (table.id.str[1:].astype(int) % 2 == 0)]
    expected = 100 * f1_score(plain.label, plain.prediction, average="weighted")
    assert float(full["non_sarcastic"]) == pytest.approx(expected, abs=0.01) and full["sarcastic"]
    assert float(full["f1_macro"]) == project.report("metrics.json")["lmf"]["f1_macro"]
    assert "| Macro F1 | Sarcastic subset | Non-sarcastic subset |" in project.report("studies/one.md")


def test_a_study_takes_a_reference_a_metric_and_a_probe_and_keeps_its_predictions(project):
    project.with_table(table_rows(40)).set({"split.folds": 2, "models": ["lmf"], "train.seeds": [0, 1]}).build()
    path = project.folder / "s.yaml"
    variants = "variants:\n  rank 1: {lmf.rank: 1}\n  linear: {models: [probe_all]}"
    path.write_text(f"title: S\nreference: probe_all\nmetric: auc\n{variants}")
    study("s.yaml", [])
    metrics = project.report("metrics.json")
    for metric in ("auc", "auc_matched"):
        rows = rows_of(project, "s", metric)
        full = rows["full model"]
        assert (
            float(rows["linear"]["mean"]) == metrics["probe_text"][metric] and rows["linear"]["remark"] == "reference"
        )
        assert float(full["difference"]) == pytest.approx(
            metrics["lmf"][metric] - metrics["probe_text"][metric], abs=0.02
        )
        assert float(full["difference_low"]) < float(full["difference"]) < float(full["difference_high"]) and full["sd"]
    header = (
        "| Model | Variant | AUC | Matched AUC | Weighted F1 | Against Linear probe on all modalities | p (Holm) | In"
    )
    assert header in project.report("studies/s.md")
    kept, reported = (pd.read_csv(project.reports / name) for name in ("studies/s.predictions.csv", "predictions.csv"))
    assert kept[kept.model == "lmf: full model"].p_1.tolist() == reported[reported.model == "lmf"].p_1.tolist()
    for setting, message in [("reference: deep", "'deep' is no row"), ("metric: mae", "no row has the metric mae")]:
        path.write_text(f"title: S\n{setting}\n{variants}")
        with pytest.raises(DeadpanError, match=message):
            study("s.yaml", [])


def test_a_variant_may_add_a_modality_that_the_clips_have(project):
    project.with_table(table_rows(12)).set({"split.folds": 2, "models": ["lmf"]})
    for n in range(12):
        make_clip(project.raw / "own" / f"s{n}.mp4", seed=n, fps=0)
    variants = "  heard: {data.modalities: [text, audio]}\n  seen: {data.modalities: [text, video]}"
    (project.folder / "s.yaml").write_text(f"title: S\nvariants:\n{variants}")
    study("s.yaml", [])
    rows = rows_of(project, "s")
    assert list(rows) == ["full model", "heard"] and int(rows["heard"]["parameters"]) > int(
        rows["full model"]["parameters"]
    )
    assert "Skipped seen (lmf): no clip of raw/own has video." in project.report("studies/s.md")


def test_routing_is_drawn_only_for_a_prior_that_never_saw_the_label(demo):
    study("routing", QUICK)
    assert "routing is not drawn" in demo.report("index.html") and "mean routing" not in demo.report("index.html")
    text = demo.report("studies/routing.md")
    assert text.count("mean routing weights") == 1 and "the paper's prior: mean routing weights" in text
    assert "consistency per layer" in demo.report("studies/routing-routing-1.svg")


def test_each_fold_keeps_its_best_candidate_and_validation_scores_no_test_sample(project):
    project.with_table(table_rows(40)).set({"split.folds": 3, "models": ["lmf"]})
    path = project.folder / "c.yaml"
    path.write_text("title: C\ncandidates: [{train.lr: 1.0}, {train.lr: 0.001}]\nvariants:\n  one: {lmf.rank: 1}")
    full = expand(read_study(path), project.params, path)[0][0]
    arms = [full, *(replace(full, variant="alone", candidates=[own]) for own in full.candidates)]
    (chosen, *alone), _ = train_arms(arms, project.workspace, on_validation=True)
    losses = np.array([[result.log.valid_loss for result in own.results] for own in (chosen, *alone)])
    assert (losses[0] == losses[1:].min(0)).all() and (losses[1] != losses[2]).all()
    assert [fold.ids for fold in chosen.predictions.folds] == [job.valid.ids for job in chosen.jobs]
    study("c.yaml", [], on_validation=True)
    assert "| Loss | AUC |" in project.report("studies/c-validation.md")
