"""Search for each fold's best settings, on its own validation samples."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import Settings
from pipeline.studies.tuning import tune


def command(
    model: Annotated[str | None, Argument(help="Default: the first of `models`.")] = None,
    trials: Annotated[int, Option(min=1, help="For each fold, counting those of earlier runs.")] = 20,
    space: Annotated[Path, Option(help="The params to search.")] = Path("studies/tuning/space.yaml"),
    settings: Settings = None,
) -> None:
    print(tune(model, trials, space, settings or []))
