"""The results of a run, from a folder, an evaluation's file, a git revision or a DVC experiment."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.cache.receipts import require_finished
from pipeline.evaluation.predictions import Predictions, from_csv
from pipeline.messages.errors import DeadpanError, explained
from pipeline.reports.report_files import read_evaluation, read_report, validated
from pipeline.schema.report_data import ReportData, Results
from pipeline.storage.files import unstamped


@dataclass(frozen=True)
class StoredRun:
    results: Results
    systems: dict[str, Predictions]
    parameters: dict[str, int] = field(default_factory=dict)  # trainable, by model


def _stored_run(results: Results, predictions: str, source: object) -> StoredRun:
    with explained(f"the predictions of {source} are damaged", "Build that report again."):
        parsed = from_csv(predictions, results.dataset.classes, results.dataset.multi_label)
        systems = {
            name: replace(parsed[name].with_clusters(results.split), trained=name in results.models | results.outside)
            for name in results.systems
        }
    return StoredRun(results, systems, results.parameters if isinstance(results, ReportData) else {})


def _from_folder(folder: Path) -> StoredRun:
    """A project, or a copy of its reports."""
    if (folder / "reports").is_dir():
        require_finished(folder)
        folder = folder / "reports"
    if not all((folder / name).is_file() for name in ("details.json", "predictions.csv")):
        raise DeadpanError(
            f"{folder.absolute()} has no details.json and predictions.csv. Run `dvc repro` or `dvc pull`."
        )
    return _stored_run(read_report(folder / "details.json"), (folder / "predictions.csv").read_text("utf-8"), folder)


def _from_revision(revision: str) -> StoredRun:
    import dvc.api

    with explained(
        f"{revision} is no path, and no git revision or DVC experiment whose reports are here",
        "Correct it, or fetch them with `dvc fetch --all-commits` or `dvc exp pull`.",
    ):
        files = dvc.api.DVCFileSystem(rev=revision)
        details = json.loads(files.read_text("/reports/details.json", encoding="utf-8"))
        predictions = files.read_text("/reports/predictions.csv", encoding="utf-8")
    where = f"reports/details.json of {revision}"
    return _stored_run(validated(ReportData, unstamped(details, where), where), predictions, revision)


def read_source(source: str) -> StoredRun:
    path = Path(source).expanduser()
    if path.is_dir():
        return _from_folder(path)
    if not path.is_file():
        return _from_revision(source)
    if path.name == "details.json":
        return _from_folder(path.parent)
    results = read_evaluation(path.with_suffix(".json"))
    return _stored_run(results, path.with_suffix(".csv").read_text("utf-8"), path)
