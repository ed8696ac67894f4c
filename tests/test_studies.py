import csv
import shlex

import pytest

from pipeline.core.errors import DeadpanError
from pipeline.core.params import parse_overrides, read_yaml
from pipeline.preflight import check_params
from pipeline.studies.study import study
from pipeline.studies.tuning import tune
from tests.support import ROOT, Project, table_rows

QUICK = ["train.epochs=1", "split.protocol=speaker_independent", "split.held_out_show=STUDIO", "split.folds=2"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_study_runs_on_the_demo(demo, path):
    study(path.stem, QUICK)
    rows = list(csv.DictReader(demo.report(f"studies/{path.stem}.csv").splitlines()))
    assert {row["variant"] for row in rows} == {"full model", *read_yaml(path)["variants"]}
    assert any(row["p"] for row in rows) and all(float(row["low"]) <= float(row["high"]) for row in rows)
    assert all("synthetic" in demo.report(f"studies/{path.stem}.{kind}") for kind in ("md", "svg"))


def test_a_configuration_is_never_trained_twice(demo, tmp_path, capsys):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "title: Mine\nmodels: [pcmnet]\nvariants:\n"
        "  same: {model.layers: 2}\n  a: {train.lr: 0.01}\n  b: {train: {lr: 1e-2}}"
    )
    for trained in (5, 0):  # the full model is the pipeline's own
        study(str(path), [])
        assert f"Trained {trained} folds" in capsys.readouterr().out
    full = next(csv.DictReader(demo.report("studies/mine.csv").splitlines()))
    assert float(full["score"]) == demo.report("metrics.json")["pcmnet"]["f1_weighted"]


def test_what_cannot_apply_is_skipped_and_what_is_wrong_is_named(project):
    project.with_demo().with_table(table_rows(12)).set({"split.folds": 2, "models": ["pcmnet"]})
    study("comparators", [])
    assert "Skipped comparator (mult): its attention needs two modalities" in project.report("studies/comparators.md")
    (project.folder / "bad.yaml").write_text("title: Bad\nvariants:\n  deep: {model.layers: many}")
    with pytest.raises(DeadpanError, match=r"bad\.yaml, variant 'deep'(.|\n)*model\.layers is 'many'"):
        study("bad.yaml", [])


def test_tuning_resumes_and_ignores_test_labels(tmp_path, tiny, monkeypatch):
    def search(name, flip, *trials):
        rows = table_rows(20, label=lambda n: (n + flip * (n < 5)) % 2, split=lambda n: "test" if n < 5 else "train")
        project = Project(tmp_path / name, tiny).with_table(rows)
        monkeypatch.chdir(project.folder)
        line = [tune("pcmnet", count, ROOT / "studies/tuning/space.yaml", []) for count in trials][-1]
        assert len(project.entries("folds")) == trials[-1]
        return project, line

    project, line = search("resumed", False, 2, 4)
    assert search("flipped", True, 4)[1] == line
    assert line.startswith("dvc exp run -S 'models=[pcmnet]' -S train.lr=") and "cuci" not in line
    check_params(project.params.overridden(parse_overrides(shlex.split(line)[4::2])))
