import subprocess

import pytest

from pipeline.commands.compare import _load, compare
from pipeline.runtime.errors import DeadpanError
from tests.support import table_rows


@pytest.fixture
def committed(project):
    project.with_table(table_rows(20)).set({"models": ["pcmnet"], "split.folds": 2}).build()
    commit = "git init -q && git add reports && git -c user.name=test -c user.email=test@example.org commit -qm results"
    subprocess.run(commit, shell=True, check=True)
    return project


def test_names_the_sample_that_flipped(committed):
    rows = [line.split(",") for line in committed.report("predictions.csv").splitlines()]
    right = next(row for row in rows if row[0] == "pcmnet" and row[4] == row[5])
    right[5] = str(1 - int(right[5]))
    (committed.reports / "predictions.csv").write_text("\n".join(map(",".join, rows)))
    text = compare("HEAD", None)
    assert f"| PC-MNet | {right[3]} | {right[4]} | {right[4]} | {right[5]} | broken |" in text and "| -5.0 (" in text


def test_held_out_speakers_are_resampled(project):
    rows = table_rows(60, speaker=lambda n: n // 10 + 1)
    project.with_table(rows).set({"models": ["lmf"], "split.protocol": "grouped", "split.folds": 2}).build()
    speakers = _load(None).systems["lmf"].speakers
    assert len(set(speakers.values())) == 6 and speakers["s10"] == speakers["s19"] != speakers["s20"]
    assert "the choice of the 6 held-out speakers" in project.report("summary.md")


def test_says_when_splits_or_data_differ(committed):
    committed.set({"split.seed": 1}).build()
    text = compare("HEAD", None)
    assert "different splits" in text and "pooled" in text and "different data" not in text
    committed.with_table(table_rows(22)).build()
    text = compare("HEAD", None)
    assert "different data" in text and "not paired" in text
    with pytest.raises(DeadpanError, match="'nowhere' is no git revision"):
        compare("nowhere", None)
