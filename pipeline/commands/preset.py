"""Run an experiment with a named set of params, like a paper's own recipe."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pipeline.commands.options import Settings
from pipeline.config.params import Params, flatten, parse_overrides, read_yaml, validated
from pipeline.config.section import Section
from pipeline.messages.errors import DeadpanError
from pipeline.stages.launching.preflight import check_params

FOLDER = Path("studies/presets")


class Preset(Section):
    title: str
    params: dict[str, Any]


def read_preset(name: str) -> Preset:
    for path in (Path(name), FOLDER / f"{name}.yaml"):
        if path.is_file():
            return validated(Preset, read_yaml(path), "", str(path))
    known = ", ".join(sorted(path.stem for path in FOLDER.glob("*.yaml"))) or "none"
    raise DeadpanError(f"there is no preset {name!r}. Name a YAML file, or one of those in {FOLDER}/: {known}.")


def experiment(name: str, settings: list[str]) -> list[str]:
    """Returns the arguments for `dvc`. The user's settings take the place of the preset's."""
    overrides = flatten(read_preset(name).params) | parse_overrides(settings)
    check_params(Params.load().overridden(overrides))
    in_the_file = flatten(read_yaml(Path("params.yaml")))
    arguments = ["exp", "run"]
    for param, value in overrides.items():
        prefix = "" if param in in_the_file else "+"  # DVC adds a param only if told so
        spelled = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        arguments += ["-S", f"{prefix}{param}={spelled}"]
    return arguments


def command(
    name: Annotated[str | None, Argument(help="One in studies/presets/, or a YAML file. Omit it to list them.")] = None,
    settings: Settings = None,
    show: Annotated[bool, Option("--show", help="Print the `dvc exp run` line, and do not run it.")] = False,
) -> None:
    if name is None:
        print("\n".join(f"{path.stem:18}{read_preset(str(path)).title}" for path in sorted(FOLDER.glob("*.yaml"))))
        return
    arguments = experiment(name, settings or [])
    print(shlex.join(["dvc", *arguments]), flush=True)
    if not show:
        raise typer.Exit(subprocess.run([sys.executable, "-m", "dvc", *arguments], check=False).returncode)
