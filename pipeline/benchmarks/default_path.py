"""Cold extraction with YOLOv8n and CLIP on seeded weights, beside the plain script.

Seeded boxes are noise, so both crop the people that a pretrained detector found beforehand.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from pipeline.benchmarks.cold_run import (
    BENCHMARKS,
    Cost,
    Costs,
    cold,
    environment_of,
    fastest,
    new_project,
    precisions,
    speed_up,
    timed,
)
from pipeline.benchmarks.rounds import in_turns
from pipeline.config.params import Params
from pipeline.reports.document import Block, Paragraph, Table
from pipeline.storage.workspace import Workspace


def _prepare(params: Params, workspace: Workspace, folder: Path) -> Path:
    """Makes a project with the two seeded models and real boxes, from the per-clip cache where it has them."""
    project = new_project(folder, params.overridden({"vision.stand_ins": "always"}), workspace)
    (project / "features").mkdir()
    Workspace.at(project).cache_folder.symlink_to(workspace.cache_folder)
    timed(project, "ingest")
    timed(project, "detect")
    timed(project, "seeded", BENCHMARKS)
    return project


def _matrix_rate(project: Path) -> float:
    command = [sys.executable, "-m", f"{BENCHMARKS}.matrix_rate"]
    return float(subprocess.check_output(command, cwd=project, env=environment_of(project)))


def _with_stored_people(project: Path, stage: str) -> Cost:
    return (
        timed(project, "stored_people ../prepared/features", BENCHMARKS) if stage == "detect" else timed(project, stage)
    )


def _table(costs: Costs, rates: list[float], project: Path) -> list[Block]:
    from pipeline.benchmarks.operations import by_stage  # only now: torch would raise each stage's peak

    operations = by_stage(Params.load(project / "params.yaml"), Workspace.at(project))
    operations["total"] = sum(operations.values())
    rows = []
    for stage, cost in costs.items():
        count = operations.get(stage)
        work = [f"{count / 1e12:.1f}", f"{count / cost.seconds / max(rates):.0%}"] if count else ["", ""]
        rows.append([stage, *cost.cells, f"{cost.seconds / costs['total'].seconds:.0%}", *work])
    return [
        Table(["Stage", "Seconds", "Peak GB", "Share", "TFLOP", "Of the matrix rate"], rows),
        Paragraph(
            f"Large matrix products ran at {min(rates) / 1e9:.0f} to {max(rates) / 1e9:.0f} GFLOP/s, and the best "
            "is the matrix rate. The operations are the plain calls', so a stage that leaves work out can pass 100%."
        ),
    ]


def default_path(params: Params, workspace: Workspace, folder: Path, reference: bool, rounds: int) -> list[Block]:
    prepared = _prepare(params, workspace, folder / "prepared")
    seeded = {"vision.detector": str(prepared / "yolo.pt"), "vision.encoder": str(prepared / "clip.safetensors")}
    project = new_project(folder / "tuned", params.overridden(seeded), workspace)
    rates = []

    def run_stages() -> Costs:
        rates.append(_matrix_rate(project))
        return cold(project, _with_stored_people)

    ways: list[Callable[[], Costs]] = [run_stages]
    if reference:
        ways.append(lambda: {"total": timed(project, "plain_script stored-boxes", BENCHMARKS)})
    stages, *plain = in_turns(ways, rounds)
    blocks = [*_table(fastest(stages), rates, project), precisions(project)]
    return [*blocks, speed_up(plain[0], stages)] if reference else blocks
