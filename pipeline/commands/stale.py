"""`deadpan stale`: DVC's own status, less what a clone without features always lacks."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

from pipeline.config.params import Params, read_yaml
from pipeline.config.stamps import as_bytes, code_by_stage, code_stamp, local_weights
from pipeline.reports.document import escape_markdown
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.code_versions import ROOT
from pipeline.storage.files import Json
from pipeline.storage.workspace import Workspace

BUILT = ("features", "runs", "reports")
IN_GIT = ("reports/summary.md", "reports/metrics.json", "reports/answers.json")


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
                    elif path in IN_GIT or not path.startswith(BUILT):
                        found.add(path)
    return found


def _differs(deps: Json, name: str, stamp: bytes) -> bool:
    return deps.get(f"features/stamps/{name}") not in (None, hashlib.md5(stamp, usedforsecurity=False).hexdigest())


def _changed_stamps(named: set[str]) -> set[str]:
    """What DVC would see only after ingest has written the stamps anew. Absent weights count as unchanged."""
    lock, params, found = Path("dvc.lock"), Params.load(), set()
    stages = read_yaml(lock).get("stages", {}) if lock.exists() else {}
    weights = local_weights(params, Workspace.current().root)
    for stage, modules in code_by_stage(params).items():
        deps = {dep["path"]: dep.get("md5") for dep in stages.get(stage, {}).get("deps", [])}
        if _differs(
            deps, f"{stage}.code", code_stamp(stage, modules, params, Workspace.current().root)
        ) and not named & set(deps):
            files = [module.path.relative_to(ROOT) for module in modules]
            helpers = [file.as_posix() for file in files if not any(map(file.is_relative_to, deps))]
            suspects = [*helpers, "the param runtime.tuned"] if stage in weights else helpers
            suspects += ["the param baselines.language_model"] if stage == "baselines" else []
            found.add(f"what {stage} uses: {', or '.join(suspects) or 'a module that is gone'}")
        if weights.get(stage) and _differs(deps, f"{stage}.weights", as_bytes(weights[stage])):
            found.add(f"the files of {' or '.join(weights[stage])}")
    return found


def stale() -> bool:
    result = subprocess.run(
        [sys.executable, "-m", "dvc", "status", "--json"], capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise DeadpanError(f"`dvc status` failed. Correct this, and run again: {result.stderr.strip()}")
    named = _changes(json.loads(result.stdout))
    if changes := sorted(named | _changed_stamps(named)):
        print("**The reports are stale.** Run `dvc repro`, and commit `reports/` and `dvc.lock`. Changed since:\n")
        print("\n".join(f"- {escape_markdown(change)}" for change in changes))
    else:
        print("The reports match the code and the params.")
    return bool(changes)
