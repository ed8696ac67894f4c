"""`deadpan stale`: DVC's own status, less what a clone without features always lacks."""

import json
import subprocess
import sys

from pipeline.reports.document import escape_markdown
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.files import Json

BUILT = ("features", "runs")


def _changes(status: Json) -> set[str]:
    found = set()
    for stage, entries in status.items():
        for entry in entries:
            if entry == "changed command":
                found.add(f"the command of {stage}")
            for paths in entry.values() if isinstance(entry, dict) else ():
                for path, change in paths.items():
                    if isinstance(change, dict):
                        found |= {f"the param {name}" for name in change}
                    elif not path.startswith(BUILT):
                        found.add(path)
    return found


def stale() -> bool:
    result = subprocess.run(
        [sys.executable, "-m", "dvc", "status", "--json"], capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise DeadpanError(f"`dvc status` failed. Correct this, and run again: {result.stderr.strip()}")
    if changes := sorted(_changes(json.loads(result.stdout))):
        print("**The reports are stale.** Run `dvc repro`, and commit `reports/` and `dvc.lock`. Changed since:\n")
        print("\n".join(f"- {escape_markdown(change)}" for change in changes))
    else:
        print("The reports match the code and the params.")
    return bool(changes)
