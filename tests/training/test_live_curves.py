"""Each epoch is logged while a fold trains, and that changes no result and nothing in git."""

import shutil
import subprocess

import pandas as pd
import pytest
from dvc.repo import Repo
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.storage.results import read_results
from pipeline.training.fit import Trainer
from tests.inference.test_pack import files_in
from tests.support import COMMIT, table_rows


@pytest.fixture
def trained(project):
    """A project that is trained before it is one of DVC, with its cache emptied."""
    project.with_table(table_rows(16)).set({"models": ["pcmnet"], "split.folds": 2, "train.epochs": 3}).run().train()
    assert not (project.folder / "dvclive").exists()
    shutil.rmtree(project.workspace.cache_folder)
    (project.folder / ".gitignore").write_text("features\nruns\nparams.yaml\n")
    subprocess.run(["git", "init", "-q"], check=True)
    Repo.init(str(project.folder)).close()
    subprocess.run(f"git add -A && {COMMIT}", shell=True, check=True)
    return project


def test_an_epoch_is_on_disk_before_the_next_begins(trained, monkeypatch):
    folder = trained.folder / "dvclive" / "mine" / "pcmnet" / "seed0-fold0"
    curve = folder / "plots" / "metrics" / "valid.tsv"
    before = files_in(trained.workspace.runs)
    logged = []

    def watching(trainer, epoch, real=Trainer._train_epoch):
        logged.append(len(pd.read_table(curve)) if curve.exists() else 0)
        return real(trainer, epoch)

    monkeypatch.setattr(Trainer, "_train_epoch", watching)
    monkeypatch.setenv("DVC_EXP_NAME", "mine")
    trained.set({"runtime.tensorboard": True}).train()
    history = pd.DataFrame(read_results(trained.workspace.runs / "pcmnet")[0].log.history)
    assert logged[:3] == [0, 1, 2] and "contrastive_gain" in (folder / "report.html").read_text()
    assert pd.read_table(curve).to_numpy() == pytest.approx(history[["epoch", "valid"]].to_numpy())
    events = EventAccumulator(str(folder)).Reload().Scalars("train")
    assert [event.value for event in events] == pytest.approx(history.train.tolist())
    assert files_in(trained.workspace.runs) == before
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


@pytest.mark.parametrize("obstacle", ["touch dvclive", "git update-ref -d HEAD"])
def test_curves_that_cannot_be_written_stop_no_training(trained, capsys, obstacle):
    subprocess.run(obstacle.split(), check=True)
    trained.train()
    assert "trains on without live curves" in capsys.readouterr().err
