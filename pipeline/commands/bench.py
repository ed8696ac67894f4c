"""Measure speed, memory and what the speed costs in quality. Run it on an idle machine."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.benchmarks import cold_run, default_path, feed, full_size, scale, up_to_date
from pipeline.commands.options import Settings
from pipeline.config.params import Params, parse_overrides
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.costs import hardware
from pipeline.reports.document import Block, Heading, Paragraph, to_markdown
from pipeline.stages.launching.preflight import check_params
from pipeline.storage.files import temporary_folder
from pipeline.storage.workspace import Workspace

# In the order in which they run. `encoders` comes last, since a child's peak memory counts its parent's.
PARTS = ("stages", "default-path", "full-size", "feed", "scale", "long-clip", "up-to-date", "encoders")


def command(
    parts: Annotated[list[str] | None, Argument(help=f"{', '.join(PARTS)}. Default: the first and the last.")] = None,
    reference: Annotated[bool, Option(help="Compare the stages with the libraries' own calls in fp32.")] = True,
    rounds: Annotated[int, Option(min=1, help="How often the two sides take turns. The best round counts.")] = 3,
    clips: Annotated[Path | None, Option(help="The videos that full-size loops. Default: the dataset's.")] = None,
    samples: Annotated[int, Option(min=10, help="How many samples full-size makes.")] = full_size.MUSTARD_SAMPLES,
    settings: Settings = None,
) -> None:
    parts = parts or ["stages", "encoders"]
    if unknown := set(parts) - set(PARTS):
        raise DeadpanError(f"there is no benchmark {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    params = Params.load().overridden(parse_overrides(settings or []) | {"runtime.scheduler": None})
    check_params(params)
    workspace = Workspace.current()
    videos = clips or workspace.raw / params.values["data"]["name"]

    def encoders(folder: Path) -> list[Block]:
        from pipeline.benchmarks.throughput import throughput  # which imports PyTorch

        return throughput(params, workspace, folder, rounds)

    measures: dict[str, Callable[[Path], list[Block]]] = {
        "stages": lambda folder: cold_run.extraction(params, workspace, folder, reference, rounds),
        "default-path": lambda folder: default_path.default_path(params, workspace, folder, reference, rounds),
        "full-size": lambda folder: full_size.full_size(params, videos, folder, reference, samples),
        "feed": lambda folder: feed.feed(params, workspace, folder, rounds),
        "scale": lambda folder: scale.many_samples(params, folder),
        "long-clip": lambda folder: scale.long_clip(params, workspace, folder),
        "up-to-date": lambda folder: up_to_date.nothing_to_do(workspace, folder, rounds),
        "encoders": encoders,
    }
    blocks: list[Block] = [Paragraph(f"{hardware()}. Changed params: {', '.join(settings or []) or 'none'}.")]
    for part in (part for part in PARTS if part in parts):
        with temporary_folder(workspace.cache_folder / "scratch" / part) as folder:
            blocks += [Heading(part), *measures[part](folder)]
    print(to_markdown("Benchmark", blocks))
