"""Run a study's variants, and write a table and a plot."""

from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import Settings
from pipeline.studies.study import study


def command(
    name: Annotated[str | None, Argument(help="A study in studies/, or a YAML file. Omit it to list them.")] = None,
    settings: Settings = None,
    validation: Annotated[bool, Option("--validation", help="Score the validation parts, and no test sample.")] = False,
    transfer: Annotated[
        bool, Option("--transfer", help="Score shows and speakers held out within the training data, by AUC.")
    ] = False,
) -> None:
    study(name, settings or [], validation, transfer)
