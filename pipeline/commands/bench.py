"""Measure speed, memory and what the speed costs in quality."""

from typing import Annotated

from typer import Argument, Option

from pipeline.benchmarks import bench
from pipeline.commands.options import Settings


def command(
    parts: Annotated[
        list[str] | None,
        Argument(help="stages, encoders, default-path, scale, long-clip, up-to-date. Default: the first two."),
    ] = None,
    reference: Annotated[bool, Option(help="Compare the stages with the libraries' own calls in fp32.")] = True,
    rounds: Annotated[int, Option(min=1, help="How often the two sides take turns. The best round counts.")] = 3,
    settings: Settings = None,
) -> None:

    bench(parts or ["stages", "encoders"], reference, settings or [], rounds)
