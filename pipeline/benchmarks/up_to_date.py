"""A `dvc repro` that has nothing to do, beside DVC's own time for as many stages that only copy a file."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from pipeline.benchmarks.rounds import in_turns, ratio, seconds_of
from pipeline.config.params import read_yaml
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import unfinished
from pipeline.reports.document import Block, Paragraph
from pipeline.storage.workspace import Workspace


def _repro(project: Path) -> None:
    answer = subprocess.run([sys.executable, "-m", "dvc", "repro"], cwd=project, capture_output=True, text=True)
    if answer.returncode:
        raise DeadpanError(f"`dvc repro` failed in {project}. Correct that, and run again:\n{answer.stderr}")


def _copying_pipeline(folder: Path, count: int) -> None:
    stages = {
        f"copy{n}": {"cmd": f"cp {n}.txt {n + 1}.txt", "deps": [f"{n}.txt"], "outs": [f"{n + 1}.txt"]}
        for n in range(count)
    }
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    (folder / ".dvc").mkdir()
    (folder / ".dvc" / "config").write_text("[core]\nanalytics = false\ncheck_update = false\n")
    (folder / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    (folder / "0.txt").write_text("copied")


def nothing_to_do(workspace: Workspace, folder: Path, rounds: int) -> list[Block]:
    lock = workspace.home / "dvc.lock"
    if not lock.exists() or not (workspace.features / "aligned").exists() or unfinished(workspace.home):
        raise DeadpanError("this benchmark needs a project that is up to date. Run `dvc repro` first.")
    count = len(read_yaml(lock)["stages"])
    _copying_pipeline(folder, count)
    projects = (workspace.home, folder)
    for project in projects:
        _repro(project)
    ours, plain = in_turns([partial(seconds_of, partial(_repro, project)) for project in projects], rounds)
    return [
        Paragraph(
            f"The project takes {min(ours):.1f} s, and {count} stages that only copy a file take {min(plain):.1f} s. "
            f"The ratio is {ratio(ours, plain)}."
        )
    ]
