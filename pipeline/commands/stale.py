"""Say whether reports/ matches the code and params; exit 1 if not."""

import json
import subprocess
import sys
from collections.abc import Iterator

import typer

from pipeline.config.params import Params
from pipeline.messages.errors import DeadpanError
from pipeline.provenance import changes_in_project
from pipeline.provenance.receipts import REPORTED, parse_reported, unfinished
from pipeline.reports.document import escape_markdown
from pipeline.review.label_staleness import unmerged_labels
from pipeline.schema.report_data import FingerprintedDataset, RunSummary
from pipeline.stages.launching.stamps import asked_of_stages
from pipeline.storage.workspace import Workspace
from pipeline.studies.side_reports import outdated
from pipeline.studies.stale_tables import outdated_tables

IN_GIT = ("reports/summary.md", "reports/metrics.json", "reports/answers.json", f"reports/{REPORTED}")
# What a clone without features always lacks, and what the provenance judges more closely than DVC does.
LEFT_TO_US = ("features", "runs", "reports", "pipeline", "models", "params.yaml")


def _seen_by_dvc() -> Iterator[str]:
    """Yields what `dvc status` has against `dvc.lock`: an edited report or command, or a user's own stage."""
    command = [sys.executable, "-m", "dvc", "status", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise DeadpanError(f"`dvc status` failed. Correct this, and run again: {result.stderr.strip()}")
    for stage, entries in json.loads(result.stdout).items():
        for entry in entries:
            if entry == "changed command":
                yield f"the command of {stage}"
            for paths in entry.values() if isinstance(entry, dict) else ():
                yield from (path for path in paths if path in IN_GIT or not path.startswith(LEFT_TO_US))


def _since_the_report(params: Params, workspace: Workspace) -> Iterator[str]:
    path = workspace.reports / REPORTED
    if not path.exists():
        yield f"the code: there is no reports/{REPORTED}, so the reports are of an earlier release or were never made"
        return
    reported = parse_reported(path.read_bytes(), path)
    for stage, today in asked_of_stages(params, workspace).items():
        yield from changes_in_project(reported[stage], today) if stage in reported else ()


def _reported_dataset(workspace: Workspace) -> FingerprintedDataset | None:
    """Returns what the reports say of their dataset, if there are any that can be read."""
    try:
        return RunSummary.model_validate_json((workspace.reports / "answers.json").read_bytes()).dataset
    except (FileNotFoundError, ValueError):
        return None


def _print(heading: str, lines: list[str]) -> None:
    if lines:
        print("\n".join([heading, "", *(f"- {escape_markdown(line)}" for line in lines), ""]))


def stale() -> bool:
    params = Params.load()
    workspace = Workspace.current()
    dataset = _reported_dataset(workspace)
    changes = list(dict.fromkeys([*_since_the_report(params, workspace), *_seen_by_dvc()]))
    if dataset:
        changes += unmerged_labels(workspace, dataset.name, dataset.task)
    if waiting := unfinished(workspace.home):
        changes.append(f"what the stage {waiting[0]} reads: the last run did not finish")
    _print("**The reports are stale.** Run `dvc repro`, and commit `reports/` and `dvc.lock`. Changed since:", changes)
    others = list(outdated(workspace.reports, params, dataset))
    _print("**These studies and evaluations are stale:**", others)
    tables = list(outdated_tables(workspace.reports, asked_of_stages(params, workspace)))
    _print("**These tables are stale:**", tables)
    others += tables
    if not (changes or others):
        print("The reports match the code and the params.")
    return bool(changes or others)


def command() -> None:
    raise typer.Exit(1 if stale() else 0)
