"""Say what the reported run has cost: hardware, time and memory by stage, and the models' parameters."""

from pipeline.messages.errors import DeadpanError
from pipeline.provenance.costs import read_costs
from pipeline.provenance.receipts import read_stamps
from pipeline.reports.cost import cost_blocks
from pipeline.reports.declared.sources import read_project
from pipeline.reports.document import Table, to_markdown
from pipeline.reports.latex import plain_table
from pipeline.storage.files import write_text
from pipeline.storage.results import read_run
from pipeline.storage.workspace import Workspace


def command() -> None:
    workspace = Workspace.current()
    report, _ = read_project(workspace.home)
    if not (timed := [stage for stage in read_stamps(workspace.home) if stage != "ingest"]):
        raise DeadpanError("features/ has no record of the stages behind the report. Run `dvc repro`.")
    runs = {model: read_run(workspace.runs / model) for model in report.models}
    costs = read_costs(workspace)
    blocks = cost_blocks(report, runs, timed, costs, workspace.root)
    machines = "; ".join(dict.fromkeys(cost.hardware for cost in costs.values()))
    stages, parameters = (block for block in blocks if isinstance(block, Table) and block.name)
    latex = plain_table(f"Time and memory for {report.title}. {machines}", stages, "tab:cost")
    latex += plain_table(f"Parameters for {report.title}.", parameters, "tab:parameters")
    text = to_markdown(f"Cost of {report.title}", blocks)
    write_text(workspace.reports / "cost.md", text)
    write_text(workspace.reports / "cost.tex", latex)
    print(text)
    print("Wrote reports/cost.md and cost.tex, which git ignores.")
