"""Where a paper's rows come from: a project, an evaluation, a study, a git revision or a DVC experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.evaluation.metrics.scores import CALIBRATION
from pipeline.evaluation.metrics.statistics import calibration_scores
from pipeline.evaluation.predictions import Predictions, from_csv
from pipeline.messages.errors import DeadpanError, explained
from pipeline.provenance.receipts import require_finished
from pipeline.reports.declared.code_versions import SystemCode, code_of_system, own_files
from pipeline.reports.references import cited_in
from pipeline.reports.report_files import parse_json, parse_report, read_report, restored, validated
from pipeline.reports.results_table import ResultsTable, Row, all_systems, study_table
from pipeline.reports.revisions import commit_of, reported_stages
from pipeline.schema.provenance import Provenance
from pipeline.schema.report_data import EvaluationData, ReportData, Results, StudyData
from pipeline.schema.report_scores import Score
from pipeline.storage.files import as_record

RESAMPLES = 2000  # where a stored evaluation does not say how many it used

RowKey = tuple[str, str]  # a system, and its variant if the source is a study


@dataclass(frozen=True)
class Source:
    table: ResultsTable  # with all its rows
    predictions: Mapping[RowKey, Predictions]
    metric: str  # its main one
    resamples: int
    cites: Sequence[str]
    code: Mapping[RowKey, SystemCode]  # empty for an outside system, and where the source does not record it
    release: str | None = None  # of deadpan
    unscored: Mapping[str, str] = field(default_factory=dict)  # as `Assessment.unscored`

    def find(self, system: str, variant: str | None) -> Row | None:
        """Returns a system's row under a variant, or without one its first row, which is a study's full model."""
        return next((row for row in self.table.rows if row.system == system and variant in (None, row.variant)), None)

    def predictions_of(self, row: Row) -> Predictions:
        return self.predictions[row.system, row.variant]

    def scores_of(self, row: Row, metrics: Sequence[str]) -> dict[str, Score]:
        """Returns those of the `metrics` that a row has, without the tests of the source's own table."""
        scores = {column.metric: score.untested() for column, score in row.scores.items()}
        if any(metric in CALIBRATION and metric not in scores for metric in metrics):
            scores |= calibration_scores(self.predictions_of(row), self.resamples)
        return {metric: scores[metric] for metric in metrics if metric in scores}


def stored_predictions(results: Results, text: str, source: object) -> dict[str, Predictions]:
    """Reads every system's predictions from the `text` of a report's or an evaluation's CSV file."""
    with explained(f"the predictions of {source} are damaged", "Build that report again."):
        parsed = from_csv(text, results.dataset.classes, results.dataset.multi_label)
        return {
            name: replace(parsed[name].with_clusters(results.split), trained=name in results.models | results.outside)
            for name in results.systems
        }


def read_project(folder: Path) -> tuple[ReportData, dict[str, Predictions]]:
    """Reads the report and the predictions of a project, or of a copy of its `reports/`."""
    if (folder / "reports").is_dir():
        require_finished(folder)
        folder = folder / "reports"
    if not all((folder / name).is_file() for name in ("details.json", "predictions.csv")):
        raise DeadpanError(
            f"{folder.absolute()} has no details.json and predictions.csv. Run `dvc repro` or `dvc pull`."
        )
    report = read_report(folder / "details.json")
    return report, stored_predictions(report, (folder / "predictions.csv").read_text("utf-8"), folder)


def _of_results(
    results: Results, systems: Mapping[str, Predictions], code: Mapping[str, SystemCode], release: str | None
) -> Source:
    return Source(
        table=all_systems(results, []),
        predictions={(name, ""): system for name, system in systems.items()},
        metric=results.metric,
        resamples=results.params.get("report.resamples", RESAMPLES),
        cites=cited_in(results),
        code={(name, ""): {} if name in results.outside else code.get(name, {}) for name in systems},
        release=release,
        unscored=results.unscored,
    )


def _of_report(report: ReportData, systems: Mapping[str, Predictions], stages: Mapping[str, Provenance]) -> Source:
    code = {name: code_of_system(name, stages, report.dataset.modalities) for name in systems}
    return _of_results(report, systems, code, report.libraries.get("deadpan"))


def _from_folder(folder: Path) -> Source:
    reports = folder / "reports" if (folder / "reports").is_dir() else folder
    return _of_report(*read_project(folder), reported_stages(reports, None))


def _of_study(study: StudyData) -> Source:
    predictions = {}
    code = {}
    for row in study.rows:
        code[row.system, row.variant] = code_of_system(row.system, study.code, row.modalities)
        samples = study.samples[row.samples]
        system = restored(samples.folds, samples.classes, row.answers, row.probabilities)
        predictions[row.system, row.variant] = replace(system.with_clusters(samples), trained=row.trained)
    release = next((stage.release for stage in study.code.values()), None)
    return Source(study_table(study, []), predictions, study.metric, study.resamples, study.cites, code, release)


def _read_text(path: Path, revision: str | None) -> str:
    if revision is None:
        with explained(f"{path} cannot be read", "Run the command that writes it again."):
            return path.read_text("utf-8")
    import dvc.api

    with explained(
        f"{revision} is no path, and no git revision or DVC experiment that has {path.as_posix()}",
        "Correct it, or fetch its files with `dvc fetch --all-commits` or `dvc exp pull`.",
    ):
        return str(dvc.api.DVCFileSystem(rev=revision).read_text(f"/{path.as_posix()}", encoding="utf-8"))


def _from_file(path: Path, revision: str | None = None) -> Source:
    """Reads a study or an evaluation, by any of the files that share its stem."""
    where = f"{revision}:{path}" if revision else str(path)
    with explained(f"{where} is damaged", "Run the command that writes it again."):
        content = parse_json(_read_text(path.with_suffix(".json"), revision), where)
        if "study" in content:
            return _of_study(validated(StudyData, content["study"], where, "Run `deadpan study`"))
    if "systems" not in content:
        raise DeadpanError(f"{where} holds no scores or predictions. If it is a study's, run `deadpan study` again.")
    results = validated(EvaluationData, content, where, "Run `deadpan evaluate`")
    systems = stored_predictions(results, _read_text(path.with_suffix(".csv"), revision), where)
    if not (stored := content.get("made_with", {}).get("provenance")):
        return _of_results(results, systems, {}, None)
    used = as_record(Provenance, stored, path)
    return _of_results(results, systems, {model: own_files(model, used) for model in results.models}, used.release)


def _from_revision(revision: str) -> Source:
    where = f"reports/details.json of {revision}"
    report = parse_report(ReportData, _read_text(Path("reports/details.json"), revision), where, "Run `dvc repro`")
    predictions = _read_text(Path("reports/predictions.csv"), revision)
    commit = commit_of(revision)
    stages = reported_stages(Path("reports"), commit) if commit else {}
    return _of_report(report, stored_predictions(report, predictions, revision), stages)


def read_source(source: str) -> Source:
    """Reads a folder, a study's or an evaluation's file, a revision, or such a file of a revision as REVISION:FILE."""
    path = Path(source).expanduser()
    if path.is_dir():
        return _from_folder(path)
    if path.is_file():
        return _from_folder(path.parent) if path.name == "details.json" else _from_file(path)
    revision, _, file = source.partition(":")
    return _from_file(Path(file), revision) if file else _from_revision(revision)
