"""The `deadpan` command."""

import ast
import atexit
import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from pipeline.messages.errors import without_traceback
from pipeline.project import INSTALLED, version_difference

# Each is a file of `pipeline/commands` with a function `command`. The file's docstring is its help.
COMMANDS = (
    *("init", "upgrade", "doctor", "stale", "cache", "bench"),
    *("get", "check", "lines", "export"),
    *("predict", "explain", "evaluate", "pack"),
    *("study", "preset", "tune"),
    *("compare", "paper", "cases", "delivery", "cost", "review"),
)
# These run the project's own copy of the code.
OWN_CODE_COMMANDS = {
    "bench",
    "cases",
    "cost",
    "delivery",
    "doctor",
    "evaluate",
    "explain",
    "pack",
    "predict",
    "preset",
    "review",
    "stale",
    "study",
    "tune",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"deadpan {INSTALLED}")
        if difference := version_difference(Path()):
            print(f"note: {difference}", file=sys.stderr)
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the release.")] = False,
) -> None:
    """Takes the options that come before a command."""


def application(arguments: list[str]) -> typer.Typer:
    """Builds the command line. It imports only the command that `arguments` start with, as imports take seconds."""
    app = typer.Typer(
        callback=_options,
        help="Multimodal sarcasm research, from clips to results. Build everything with `dvc repro`.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        source = (Path(__file__).with_name("commands") / f"{name}.py").read_bytes()
        command = import_module(f"pipeline.commands.{name}").command if [name] == arguments[:1] else lambda: None
        app.command(name, help=ast.get_docstring(ast.parse(source)))(command)
    return app


def main() -> None:
    """Runs a command, with the project's own copy of the code if it needs that: its owner may have edited it."""
    local = Path("pipeline/cli.py")
    in_project = local.is_file() and Path("dvc.yaml").is_file() and not local.samefile(__file__)
    if in_project and OWN_CODE_COMMANDS.intersection(sys.argv[1:2]) and __name__ != "__main__":
        if sys.argv[1] == "doctor" and (difference := version_difference(Path())):  # which that copy cannot know
            print(f"{'note':8}{difference}", flush=True)
        os.execv(sys.executable, [sys.executable, "-m", "pipeline.cli", *sys.argv[1:]])
    gc.set_threshold(20_000)  # or a tenth of a short command goes into searching the libraries for garbage
    atexit.register(gc.freeze)  # and as much again as Python exits
    with without_traceback():
        application(sys.argv[1:])(prog_name="deadpan")


if __name__ == "__main__":
    main()
