"""Generated data of MUStARD's size, with three seeds, through the report, compare, evaluate and export."""

import json
import random
import subprocess

import numpy as np

from pipeline.commands.compare import compare
from pipeline.commands.evaluate import evaluate
from pipeline.commands.export import export
from pipeline.datasets.read_options import Reading
from tests.support import COMMIT, table_rows, write_table


def rows(count, seed):
    rng = random.Random(seed)

    def line(n):
        telling = ("zzz", "777")[n % 2] if rng.random() < 0.6 else ""
        return " ".join(["".join(rng.choices("abcdef", k=4)) for _ in range(3)] + [telling])

    people = {"speaker": lambda n: f"P{rng.randrange(21)}", "show": lambda n: "ABCD"[rng.randrange(4)]}
    return table_rows(count, id=lambda n: f"{seed}_{n}", text=line, context=lambda n: line(n // 2), **people)


def test_690_samples_and_three_seeds(project, capsys):
    project.with_table(rows(690, 1)).set({"models": ["lmf"], "train": {"seeds": [0, 1, 2], "epochs": 1}}).build()
    answers, details, _ = (project.report(f"{name}.json") for name in ("answers", "details", "metrics"))
    assert {seed: len(own) for seed, own in answers["answers"]["lmf"].items()} == {"0": 690, "1": 690, "2": 690}
    assert {test["metric"] for test in details["ranking_tests"]} == {"auc", "auc_matched"}
    assert "| Matched AUC | LMF | Linear probe on text (probe_text) |" in project.report("full.md")
    for system in details["systems"].values():
        assert all(low <= value <= high for value, low, high in system["overall"].values())

    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True)
    project.set({"train.lr": 0.01}).build()
    table = [line.split(" | ") for line in compare("HEAD", None).splitlines() if line.startswith("| LMF | ")]
    changes = {cells[1]: cells[2:5] for cells in table[:5]}
    assert list(changes) == ["Accuracy", "Weighted F1", "Macro F1", "AUC", "Matched AUC"]
    for before, after, change in changes.values():
        was, now, difference = (float(cell.split()[0]) for cell in (before, after, change))
        assert " ± " in before and " to " in change and abs(difference - now + was) < 0.11

    capsys.readouterr()
    evaluate(write_table(project.folder / "b" / "new.csv", rows(515, 2)), "auto", Reading(), None, as_json=True)
    assert json.loads(capsys.readouterr().out)["probe_text"]["auc"] > 70
    assert project.report("evaluations/new.json")["audit"]["samples"] == 515
    assert "the choice of the 21 held-out speakers" in project.report("evaluations/new.md")

    export(project.folder / "all.npz", None)
    stored = np.load(project.folder / "all.npz")
    assert stored["role"].shape == (5, 690) and (stored["target"] == np.arange(690) % 2).all()
