"""A project under real git and DVC: a pull request's comment, a paper's tables, and a user's edits to them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pipeline.config.params import read_yaml
from tests.rebuilder import Rebuilder
from tests.support import ROOT, Project, table_rows

STEPS = read_yaml(ROOT / ".github/workflows/reports.yml")["jobs"]["compare"]["steps"]
IDENTITY = {f"GIT_{who}_{what}": "test@example.org" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
DEADPAN = "python -m pipeline.cli"


def shell(command, folder, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | IDENTITY
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", command], cwd=folder, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory, tiny):
    """Main edits LMF's code after two branches have forked: one edits only the README, and one adds a model."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pipeline", "models"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("dvc.yaml", ".dvcignore", ".gitignore", ".gitattributes", ".dvc/config", ".dvc/.gitignore"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    project = Project(folder, tiny).with_table(table_rows(24)).set({"models": ["lmf"], "split.folds": 2})
    shell("git init -q -b main && git commit -q --allow-empty -m start && echo lock.json > .git/info/exclude", folder)
    rebuild = Rebuilder()

    def commit():
        rebuild(folder, stop_in=None)
        shell("dvc commit -q -f && git add -A && git commit -qm results", folder)

    with rebuild.process:
        commit()
        shell("git tag fork && git checkout -qb readme && echo Hello > README.md", folder)
        shell("git add -A && git commit -qm readme && git checkout -qb model fork", folder)
        project.set({"models": ["lmf", "tfn"], "model.layers": 4})
        commit()
        shell("git checkout -q main", folder)
        code = folder / "models/lmf/model.py"
        code.write_text(code.read_text().replace("return Output(", "return Output(-"))
        commit()
    return folder


def installed_by(requirements):
    """The distributions that pip installs for these requirements."""
    found = set()
    queue = [Requirement(text) for text in requirements]
    while queue:
        wanted = queue.pop()
        if (key := (canonicalize_name(wanted.name), frozenset(wanted.extras))) not in found:
            found.add(key)
            for needed in map(Requirement, metadata.requires(wanted.name) or []):
                if not needed.marker or any(needed.marker.evaluate({"extra": x}) for x in wanted.extras or [""]):
                    queue.append(needed)
    return {name for name, _ in found}


def workflows_environment(folder):
    """Makes an environment that has only what the workflow installs, as links into this one. Returns its PATH."""
    install = next(step["run"] for step in STEPS if step.get("run", "").startswith("pip install"))
    present = installed_by(shlex.split(install)[2:])
    assert not present & {"torch", "matplotlib"}
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for distribution in map(metadata.distribution, present):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(distribution.locate_file(name))
    (folder / "bin/dvc").write_text('#!/bin/sh\nexec python -m dvc "$@"')
    (folder / "bin/dvc").chmod(0o755)
    return f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"


def comment_on(branch, repository, tmp_path):
    """Runs the workflow's own commands in a clone of the branch, whose base is main."""
    shell(f"git clone -q -b {branch} {repository} clone", tmp_path)
    script = "\n".join(step["run"] for step in STEPS if "name" in step and "if" not in step)
    base = shell("git rev-parse main", repository).strip()
    variables = {"BASE": base, "GITHUB_STEP_SUMMARY": "/dev/stdout", "PATH": workflows_environment(tmp_path / "env")}
    return shell(script, tmp_path / "clone", **variables)


def test_a_branch_is_not_credited_with_what_main_gained(repository, tmp_path):
    comment = comment_on("readme", repository, tmp_path)
    assert "The reports match" in comment and "the release are the same" in comment
    assert "0 paired predictions flipped" in comment and set(re.findall(r"\| ([+-][\d.]+) \(", comment)) == {"+0.0"}


def test_a_branch_gets_its_own_params_and_the_scores_of_its_new_model(repository, tmp_path):
    comment = comment_on("model", repository, tmp_path)
    assert "| model.layers | 2 | 4 |" in comment and re.search(r"\| TFN \| Weighted F1 \| n/a \| \d", comment)
    assert "models/lmf" not in comment


def test_compare_names_the_code_that_changed(repository):
    text = shell(f"{DEADPAN} compare fork main", repository)
    assert "| the code in models/lmf/model.py | train@" in text and "are the same" not in text


def test_a_table_does_not_mix_versions_of_a_models_code(repository, tmp_path):
    declaration = tmp_path / "paper.yaml"
    paper = f"{DEADPAN} paper {declaration} --out {tmp_path}"
    rows = "rows: [lmf, {system: lmf, name: deep, from: model}]"
    declaration.write_text(f"t: {{{rows}}}")
    assert "LMF from . and from model differ in the code in models/lmf/model.py" in shell(paper, repository, status=1)
    declaration.write_text(f"t: {{{rows}, other_code: true}}\nold: {{rows: [lmf], columns: {{Then: fork}}}}")
    shell(paper, repository)
    assert "% Caveat: LMF from . and from model differ in the code" in (tmp_path / "t.tex").read_text()
    stale = shell(f"{DEADPAN} stale", repository, status=1)
    assert "old.tex has lmf from fork, which was made before the code in models/lmf" in stale and "/t.tex" not in stale
    shutil.rmtree(repository / "reports/tables")


def test_the_cost_is_known_and_is_not_in_git(repository):
    text = shell(f"{DEADPAN} cost", repository)
    assert re.search(r"\| train@\S*lmf \| \d+ \| \d\.\d \|", text) and " cores, " in text
    trained, together = map(float, re.search(r"\| LMF \| ([\d.]+)K \| ([\d.]+)K \|", text).groups())
    assert together - trained == pytest.approx(float(re.search(r"bert \| ([\d.]+)K", text)[1]), abs=0.11)
    assert not shell("git status --porcelain", repository)


def test_edits_to_the_papers_files_outlive_experiments(repository):
    paper = repository / "reports/paper"
    for name in ("results.tex", "results.csv"):
        (paper / name).write_text("mine")
    shell("dvc exp run -n same", repository)
    shell("dvc exp run --temp -n finer -S report.resamples=300 && dvc exp apply finer", repository)
    assert (paper / "results.tex").read_text() == (paper / "results.csv").read_text() == "mine"
    assert "reports/paper holds the tables of another run" in shell(f"{DEADPAN} stale", repository, status=1)
    shell(f"{DEADPAN} paper", repository)
    assert (paper / "results.yours.csv").read_text() == "mine" and "lmf" in (paper / "results.csv").read_text()
    assert "mine" in [path.read_text() for path in paper.glob("results*.tex")]

    manual = (ROOT / "docs/experiments.md").read_text()
    table = shell(re.search(r"^dvc exp show .*--keep.*", manual, re.MULTILINE)[0].replace("cuci", "lmf"), repository)
    assert "finer" in table and "lmf.f1_weighted" in table and max(map(len, table.splitlines())) <= 120
