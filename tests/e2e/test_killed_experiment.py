"""`kill -9` during `dvc exp run`, and the way back that `deadpan doctor` gives."""

import os
import re
import signal
import subprocess
import sys

from pipeline.commands.doctor import detached_head, doctor
from tests.e2e.test_cluster import wait_for
from tests.support import COMMIT


def shell(command):
    return subprocess.check_output(command, shell=True, text=True).strip()


def test_doctor_gives_the_way_back_to_the_branch(project, capsys):
    (project.folder / "dvc.yaml").write_text("stages:\n  slow:\n    cmd: touch started && sleep 600\n")
    (project.folder / ".dvc").mkdir()
    (project.folder / ".dvc" / "config").write_text("[core]\nanalytics = false\ncheck_update = false\n")
    shell(f"git init -q -b work && git add dvc.yaml params.yaml .dvc && {COMMIT}")
    assert detached_head(project.folder) is None
    command = [sys.executable, "-m", "dvc", "exp", "run", "-S", "model.layers=15"]  # longer, so that git sees the edit
    with subprocess.Popen(command, start_new_session=True) as run:
        try:
            wait_for((project.folder / "started").exists)
            assert detached_head(project.folder) is None
        finally:
            os.killpg(run.pid, signal.SIGKILL)

    assert not doctor()
    (way_back,) = re.findall(r"PROBLEM a `dvc exp run` was killed.*`(git switch work)`", capsys.readouterr().out)
    shell(f"git add params.yaml && {COMMIT}")
    assert "git switch -c" in detached_head(project.folder).remedy  # the commit would be left behind
    shell(f"git reset -q HEAD~1 && {way_back}")
    assert shell("git branch --show-current") == "work" and detached_head(project.folder) is None
