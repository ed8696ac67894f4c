"""Score the models and the baselines, and write `reports/`."""

from pipeline.config.params import Params
from pipeline.evaluation.report_params import Report, check_columns
from pipeline.evaluation.run_report import report_data
from pipeline.evaluation.run_results import read_run_results
from pipeline.reports.report_folder import write_reports
from pipeline.stages.launching.sequence import launch
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace

SECTIONS = ("models", "report")


def run(params: Params, workspace: Workspace) -> None:
    results = read_run_results(workspace, params.models)
    check_columns(params, *read_manifest(workspace.features))
    write_reports(workspace.reports, report_data(results, params[Report]), results)
    print("Read reports/summary.md, or open reports/index.html.")


if __name__ == "__main__":
    launch(run, SECTIONS, "report")
