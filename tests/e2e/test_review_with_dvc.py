"""Labelling goes on while DVC and git rewrite the working tree."""

import os
import random
import subprocess
import sys
import time

from tests.review.conftest import bare, page_of  # noqa: F401
from tests.review.test_journal import clone, git
from tests.support import table_rows

PIPELINE = "stages:\n  copy:\n    cmd: cp params.yaml out.txt\n    params: [model.layers]\n    outs: [out.txt]\n"
CONFIG = "[core]\nanalytics = false\ncheck_update = false\n[cache]\ndir = ../.git/outs\n"  # safe from `git clean -x`
LINES = 400


def test_no_saved_answer_is_ever_missing(bare, page_of, tmp_path_factory):  # noqa: F811
    chance = random.Random(0)
    bare.with_table(table_rows(LINES, label=""))
    (bare.folder / "dvc.yaml").write_text(PIPELINE)
    (bare.folder / ".dvc").mkdir()
    (bare.folder / ".dvc" / "config").write_text(CONFIG)
    (bare.folder / ".gitignore").write_text("/out.txt\n/.dvc/tmp\n")
    git(bare, "init -q -b main; config user.name test; config user.email test@example.org; add -A; commit -qm start")
    page = page_of(bare)
    saved = {}

    def label():
        if saved and chance.random() < 0.15:
            del saved[page.undo("ann")]
            return
        id_ = next(f"s{number}" for number in range(LINES) if f"s{number}" not in saved)
        saved[id_] = chance.randrange(2)
        page.save("ann", id_, label=saved[id_])

    def label_during(command):
        """Sends answers as the page does: again and again, while DVC has params.yaml half written."""
        ids = [f"s{number}" for number in range(LINES) if f"s{number}" not in saved][:40]
        requests = [page.saving("ann", id_, label=1) for id_ in ids]
        environment = os.environ | {"DVC_SITE_CACHE_DIR": str(bare.folder / ".git" / "site")}
        arguments = [sys.executable, "-m", "dvc", "exp", *command.split()]
        with subprocess.Popen(arguments, cwd=bare.folder, env=environment) as process:
            while requests and process.poll() is None:
                if page.post("save", **requests[0]).status_code == 200:
                    saved[requests.pop(0)["line"]["id"]] = 1
                time.sleep(0.1)
        assert process.returncode == 0, command
        if requests:
            page.call("save", **requests[0])
            saved[requests[0]["line"]["id"]] = 1

    label()
    git(bare, "add -A; commit -qm labels")
    label_during("run -n first -S model.layers=3")
    steps = [
        "dvc run -S model.layers=4",
        "dvc run --queue -n queued -S model.layers=5",
        "dvc apply first",
        "dvc apply first",
        "stash -q -u",
        "add -A; stash -q",
        "checkout -qf -B side first-commit",
        "checkout -qf main",
        "reset -q --hard; clean -qxdf",
    ]
    git(bare, "tag first-commit HEAD~1")
    chance.shuffle(steps)
    for step in [*steps, "dvc apply queued"]:
        label()
        if chance.random() < 0.5:
            git(bare, "add labels; commit -qm labels --allow-empty")
        label()
        if step.startswith("dvc"):
            label_during(step.removeprefix("dvc"))
        else:
            git(bare, step)
        if chance.random() < 0.5:
            page = page_of(bare)
        assert page.labels("ann") == saved, step
    git(bare, "add -A; commit -qm all")
    assert page_of(clone(bare, tmp_path_factory.mktemp("clone"))).labels("ann") == saved
