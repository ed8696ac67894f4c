"""`deadpan bench`: speed, memory and quality, printed as Markdown. Run it on an idle machine."""

import platform
from pathlib import Path

from pipeline.config.params import Params, parse_overrides
from pipeline.messages.errors import DeadpanError
from pipeline.reports.document import Block, Heading, Paragraph, to_markdown
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.preflight import check_params
from pipeline.storage.files import temporary_folder
from pipeline.storage.workspace import Workspace

# Those that start processes come first: a child's peak memory counts its parent's.
PARTS = ("stages", "default-path", "scale", "long-clip", "up-to-date", "encoders")


def _measure(part: str, params: Params, folder: Path, reference: bool, rounds: int) -> list[Block]:
    from pipeline.benchmarks import cold_run, default_path, scale, up_to_date

    workspace = Workspace.current()
    if part == "stages":
        return cold_run.extraction(params, workspace, folder, reference, rounds)
    if part == "default-path":
        return default_path.default_path(params, workspace, folder, reference, rounds)
    if part == "scale":
        return scale.many_samples(params, folder)
    if part == "long-clip":
        return scale.long_clip(params, workspace, folder)
    if part == "up-to-date":
        return up_to_date.nothing_to_do(workspace, folder, rounds)
    from pipeline.benchmarks.throughput import throughput

    return throughput(params, workspace, folder, rounds)


def bench(parts: list[str], reference: bool, settings: list[str], rounds: int) -> None:
    if unknown := set(parts) - set(PARTS):
        raise DeadpanError(f"there is no benchmark {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    params = Params.load().overridden(parse_overrides(settings) | {"runtime.scheduler": None})
    check_params(params)
    about = f"{platform.machine()}, {params[Runtime].cores} cores. Changed params: {', '.join(settings) or 'none'}."
    blocks: list[Block] = [Paragraph(about)]
    for part in (part for part in PARTS if part in parts):
        with temporary_folder(Workspace.current().cache_folder / "scratch" / part) as folder:
            blocks += [Heading(part), *_measure(part, params, folder, reference, rounds)]
    print(to_markdown("Benchmark", blocks))
