"""The `deadpan` command. Each command imports its work when it is called, so that `--help` is instant."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pipeline.inference import WHISPER
from pipeline.runtime.errors import without_traceback

app = typer.Typer(
    help="Multimodal sarcasm research, from clips to results. Build everything with `dvc repro`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Settings = Annotated[list[str] | None, Option("--set", "-S", metavar="NAME=VALUE", help="Override a param.")]
Text = Annotated[str | None, Option(help="What is said. Without it, Whisper transcribes the clip.")]
Context = Annotated[list[str] | None, Option(help="An earlier turn. Repeat it, the oldest first.")]
ContextSpeakers = Annotated[list[str] | None, Option(help="Who says each context turn.")]
ContextClip = Annotated[Path | None, Option(help="One clip with all the context turns.")]
Speaker = Annotated[str, Option(help="Who says the utterance.")]
Models = Annotated[list[str] | None, Option("--model", help="Use only this trained model.")]
Whisper = Annotated[str, Option(help="The Whisper model that transcribes.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
OWN_CODE_COMMANDS = {"predict", "explain", "study", "tune", "bench", "doctor", "stale"}


@app.command()
def init(folder: Path) -> None:
    """Make a ready project with the demo. Nothing is overwritten."""
    from pipeline.commands.init import init

    init(folder)


@app.command()
def doctor() -> None:
    """Report the device, precision, weights and disk space."""
    from pipeline.commands.doctor import doctor

    raise typer.Exit(0 if doctor() else 1)


@app.command()
def check(
    folder: Annotated[Path, Argument(help="A dataset's folder, or its annotation file.")],
    as_json: AsJson = False,
    format_: Annotated[str, Option("--format", help="As data.format.")] = "auto",
    task: Annotated[str, Option(help="What a column called `label` holds.")] = "sarcasm",
) -> None:
    """Read a dataset as ingest would, and list its problems and what gives its labels away."""
    from pipeline.commands.check import check

    check(folder, format_, task, as_json)


@app.command()
def predict(
    clip: Annotated[Path | None, Argument(help="A video or audio file, or a table of clips.")] = None,
    text: Text = None,
    speaker: Speaker = "",
    context: Context = None,
    context_speaker: ContextSpeakers = None,
    context_clip: ContextClip = None,
    model: Models = None,
    fold: Annotated[int | None, Option(help="Use this fold's checkpoints, not all of them.")] = None,
    whisper: Whisper = WHISPER,
    as_json: AsJson = False,
) -> None:
    """Label a clip with the trained models."""
    from pipeline.api import Predictor, Query
    from pipeline.commands.predict import predict

    query = Query(clip, text, speaker, context or [], context_speaker or [], context_clip)
    predict(Predictor(models=model, fold=fold, whisper=whisper), query, as_json)


@app.command()
def explain(
    source: Annotated[str, Argument(metavar="CLIP_OR_ID", help="A clip, or the id of a dataset's sample.")],
    text: Text = None,
    speaker: Speaker = "",
    context: Context = None,
    context_speaker: ContextSpeakers = None,
    context_clip: ContextClip = None,
    model: Models = None,
    whisper: Whisper = WHISPER,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: explain-NAME.html.")] = None,
) -> None:
    """Write a page that shows what the models saw, and why they answered."""
    from pipeline.api import Query
    from pipeline.commands.explain import explain

    query = Query(Path(source), text, speaker, context or [], context_speaker or [], context_clip)
    print(explain(source, query, model, whisper, output))


@app.command()
def compare(
    rev: Annotated[str, Argument(help="A git revision, or the name of a DVC experiment.")],
    other: Annotated[str | None, Argument(help="Default: the working tree.")] = None,
) -> None:
    """Print, as Markdown, how the results differ from a revision's."""
    from pipeline.commands.compare import compare

    print(compare(rev, other), end="")


@app.command()
def stale() -> None:
    """Say whether reports/ matches the code and params; exit 1 if not."""
    from pipeline.commands.stale import stale

    raise typer.Exit(1 if stale() else 0)


@app.command()
def study(
    name: Annotated[str | None, Argument(help="A study in studies/, or a YAML file. Omit it to list them.")] = None,
    settings: Settings = None,
) -> None:
    """Run a study's variants, and write a table and a plot."""
    from pipeline.studies.study import study

    study(name, settings or [])


@app.command()
def tune(
    model: Annotated[str | None, Argument(help="Default: the first of `models`.")] = None,
    trials: Annotated[int, Option(min=1, help="For each fold, counting those of earlier runs.")] = 20,
    space: Annotated[Path, Option(help="The params to search.")] = Path("studies/tuning/space.yaml"),
    settings: Settings = None,
) -> None:
    """Search for each fold's best settings, on its own validation samples."""
    from pipeline.studies.tuning import tune

    print(tune(model, trials, space, settings or []))


@app.command()
def cache(
    prune: Annotated[float | None, Option(min=0, metavar="DAYS", help="Delete what is unused for this long.")] = None,
) -> None:
    """Show the size of the per-clip and per-fold cache, or prune it."""
    from pipeline.commands.cache_size import cache

    cache(prune)


@app.command()
def bench(
    parts: Annotated[
        list[str] | None, Argument(help="stages, encoders, scale, long-clip. Default: the first two.")
    ] = None,
    reference: Annotated[bool, Option(help="Compare the stages with fp32, and with unbatched library calls.")] = True,
    settings: Settings = None,
) -> None:
    """Measure speed, memory and what the speed costs in quality."""
    from pipeline.benchmarks import bench

    bench(parts or ["stages", "encoders"], reference, settings or [])


def main() -> None:
    """A project has its own copy of the code, which its owner may have edited: that copy made its checkpoints."""
    own = Path("pipeline/cli.py")
    in_project = own.is_file() and Path("dvc.yaml").is_file() and not own.samefile(__file__)
    if in_project and OWN_CODE_COMMANDS.intersection(sys.argv[1:2]) and __name__ != "__main__":
        os.execv(sys.executable, [sys.executable, "-m", "pipeline.cli", *sys.argv[1:]])
    with without_traceback():
        app(prog_name="deadpan")


if __name__ == "__main__":
    main()
