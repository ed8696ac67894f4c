"""Say whether reports/ matches the code and params; exit 1 if not."""

import hashlib
import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import typer

from pipeline.cache.code_versions import ROOT
from pipeline.cache.receipts import unfinished
from pipeline.cache.table_hashes import edited_tables
from pipeline.config.params import Params, read_yaml
from pipeline.messages.errors import DeadpanError
from pipeline.reports.document import escape_markdown
from pipeline.review.label_staleness import unmerged_labels
from pipeline.schema import Json
from pipeline.schema.report_data import FingerprintedDataset, RunSummary
from pipeline.stages.launching.stamps import as_bytes, code_by_stage, code_stamp, local_weights
from pipeline.storage.files import as_record
from pipeline.storage.workspace import Workspace
from pipeline.studies.side_reports import outdated

BUILT = ("features", "runs", "reports")
IN_GIT = ("reports/summary.md", "reports/metrics.json", "reports/answers.json")


@dataclass(frozen=True)
class LockedFile:
    path: str
    md5: str | None = None


@dataclass(frozen=True)
class LockedStage:
    """A stage of `dvc.lock`."""

    deps: list[LockedFile] = field(default_factory=list)
    outs: list[LockedFile] = field(default_factory=list)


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


def _differs(deps: dict[str, str | None], name: str, stamp: bytes) -> bool:
    return deps.get(f"features/stamps/{name}") not in (None, hashlib.md5(stamp, usedforsecurity=False).hexdigest())


def _left_behind(stages: dict[str, LockedStage]) -> list[str]:
    """The stages that `dvc.lock` has with another version of a file than the stage that writes it."""
    written = {out.path: out.md5 for stage in stages.values() for out in stage.outs}
    return [
        name for name, stage in stages.items() if any(written.get(dep.path, dep.md5) != dep.md5 for dep in stage.deps)
    ]


def _changed_stamps(named: set[str], stages: dict[str, LockedStage], params: Params) -> set[str]:
    """What DVC would see only after ingest has written the stamps anew. Absent weights count as unchanged."""
    root = Workspace.current().root
    weights = local_weights(params, root)
    found: set[str] = set()
    for stage, modules in code_by_stage(params).items():
        deps = {dep.path: dep.md5 for dep in stages.get(stage, LockedStage()).deps}
        is_explained = bool(named & set(deps))
        if not is_explained and _differs(deps, f"{stage}.code", code_stamp(stage, modules, params, root)):
            if stage == "report" and (named or found):  # its stamp covers training's
                continue
            files = [module.path.relative_to(ROOT) for module in modules]
            suspects = [file.as_posix() for file in files if not any(map(file.is_relative_to, deps))]
            suspects += ["the files that the baselines section names"] if stage == "baselines" else []
            suspects += ["the models, which were trained after it"] if stage == "report" else []
            found.add(f"what {stage} uses: {', or '.join(suspects) or 'a module that is gone'}")
        if weights.get(stage) and _differs(deps, f"{stage}.weights", as_bytes(weights[stage])):
            found.add(f"the files of {' or '.join(weights[stage])}")
    return found


def _reported_dataset(workspace: Workspace) -> FingerprintedDataset | None:
    """What the reports say of their dataset, if there are any that can be read."""
    try:
        return RunSummary.model_validate_json((workspace.reports / "answers.json").read_bytes()).dataset
    except (FileNotFoundError, ValueError):
        return None


def _print(heading: str, lines: list[str]) -> None:
    if lines:
        print("\n".join([heading, "", *(f"- {escape_markdown(line)}" for line in lines), ""]))


def stale() -> bool:
    result = subprocess.run(
        [sys.executable, "-m", "dvc", "status", "--json"], capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise DeadpanError(f"`dvc status` failed. Correct this, and run again: {result.stderr.strip()}")
    params = Params.load()
    workspace = Workspace.current()
    lock = Path("dvc.lock")
    in_use = {"ingest", *code_by_stage(params)}  # a dropped model stays in the lock
    locked = read_yaml(lock).get("stages", {}) if lock.exists() else {}
    stages = {name: as_record(LockedStage, locked[name], lock) for name in locked if name in in_use}
    named = _changes(json.loads(result.stdout))
    dataset = _reported_dataset(workspace)
    changes = sorted(named | _changed_stamps(named, stages, params))
    if dataset:
        changes += edited_tables(workspace, dataset)
        changes += unmerged_labels(workspace, dataset.name, dataset.task)
    if waiting := [*unfinished(workspace.home), *_left_behind(stages)]:
        changes.append(f"what the stage {waiting[0]} reads: the last run did not finish")
    _print("**The reports are stale.** Run `dvc repro`, and commit `reports/` and `dvc.lock`. Changed since:", changes)
    others = list(outdated(workspace.reports, params, dataset))
    _print("**These studies and evaluations are stale:**", others)
    if not (changes or others):
        print("The reports match the code and the params.")
    return bool(changes or others)


def command() -> None:

    raise typer.Exit(1 if stale() else 0)
