"""`deadpan tune`, and settings that differ by fold."""

import re
import shlex

import pytest

from pipeline.api import Query
from pipeline.commands.explain import explain
from pipeline.config.params import parse_overrides
from pipeline.messages.errors import DeadpanError
from pipeline.stages.launching.preflight import check_params
from pipeline.storage.folds import read_folds, split_name
from pipeline.storage.tensors import load_tensors
from pipeline.studies.study import study
from pipeline.studies.tuning import tune
from tests.support import ROOT, Project, table_rows

SPACE = ROOT / "studies/tuning/space.yaml"


def settings_of(line):
    return parse_overrides(shlex.split(line)[4::2])


def test_tuning_resumes_and_ignores_test_labels(tmp_path, tiny, monkeypatch):
    def search(name, flip, *trials):
        rows = table_rows(20, label=lambda n: (n + flip * (n < 5)) % 2, split=lambda n: "test" if n < 5 else "train")
        project = Project(tmp_path / name, tiny).with_table(rows)
        monkeypatch.chdir(project.folder)
        line = [tune("pcmnet", count, SPACE, []) for count in trials][-1]
        assert len(project.entries("folds")) == trials[-1]
        return project, line

    project, line = search("resumed", False, 2, 4)
    assert search("flipped", True, 4)[1] == line
    assert line.startswith("dvc exp run -S 'models=[pcmnet]' -S train.lr=") and "cuci" not in line
    check_params(project.params.overridden(settings_of(line)))


def test_a_folds_settings_never_saw_its_test_samples(tmp_path, tiny, monkeypatch, capsys):
    (space := tmp_path / "space.yaml").write_text("train.lr: {low: 1.0e-4, high: 0.1, log: true}")

    def search(name, flipped):
        """Each of the two folds tests one speaker. In most of the `flipped` rows, the text has the other label."""
        rows = table_rows(
            40,
            text=lambda n: "yes yes" if (n % 2 == 0) != (n in flipped and n % 8 < 6) else "no",
            label=lambda n: 1 - n % 2,
            speaker=lambda n: "AB"[n >= 20],
        )
        project = Project(tmp_path / name, tiny).with_table(rows).set({"split.protocol": "grouped", "split.folds": 2})
        monkeypatch.chdir(project.folder)
        by_fold = settings_of(tune("lmf", 12, space, []))["train.by_fold"]
        losses = re.findall(r"fold \d: validation loss (\S+)", capsys.readouterr().err)
        speakers = [fold.test[0].speaker for fold in read_folds(project.run().features)[0]]
        return dict(zip(speakers, zip(by_fold, losses, strict=True), strict=True))

    before, after = search("before", ()), search("after", range(20))
    assert before["A"] == after["A"] and before["B"] != after["B"]


@pytest.fixture
def tuned(project):
    project.with_table(table_rows(20), clips=True).set({"models": ["cuci"], "split.folds": 2, "cuci.prior_weight": 0})
    by_fold = [{"model.layers": 1, "cuci.audio_layers": 2}, {"model.layers": 3}]
    return project.set({"train.by_fold": by_fold, "train.tuned_on": split_name(read_folds(project.run().features)[0])})


def test_each_fold_trains_with_its_own_settings(tuned):
    tuned.set({"models": ["cuci", "lmf"]}).build()
    stored = [load_tensors(tuned.workspace.runs / "cuci" / f"seed0-fold{n}.safetensors")[1] for n in (0, 1)]
    assert [(each["dims"]["layers"], each["config"]["audio_layers"]) for each in stored] == [(1, 2), (3, 1)]
    assert "gives each fold its own cuci.audio_layers, model.layers" in tuned.report("summary.md")
    clip = tuned.raw / "own" / "s0.mp4"
    assert "CUCI-Net" in explain(str(clip), Query(clip, "Fine."), None, "", None).read_text()


def test_a_studys_variant_overrides_what_was_tuned(tuned, capsys):
    (tuned.folder / "deep.yaml").write_text("title: Deep\nvariants:\n  three: {model.layers: 3}")
    study("deep.yaml", [])
    assert "Trained 3 folds" in capsys.readouterr().out  # the second fold had three layers already


def test_settings_tuned_on_another_split_are_refused(tuned):
    with pytest.raises(DeadpanError, match="whose test samples they may have been tuned on"):
        tuned.set({"split.seed": 1}).run().train()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"audio.layers": [1]}, "cannot differ between folds"), ({"train.lr": -1}, "is -1"), ({"train.x": 1}, "no such")],
)
def test_wrong_settings_of_a_fold_are_named(project, settings, message):
    with pytest.raises(DeadpanError, match=rf"train\.by_fold, fold 1: (.|\n)*{message}"):
        check_params(project.params.overridden({"train.by_fold": [{}, settings]}))
