"""Write a page that shows what the models saw, and why they answered."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import (
    Context,
    ContextClip,
    ContextSpeakers,
    End,
    From,
    Language,
    Models,
    Speaker,
    Start,
    Text,
    Trust,
    Whisper,
    project_or_pack,
    seconds_option,
)
from pipeline.commands.page_files import page_path
from pipeline.inference import WHISPER
from pipeline.inference.packs.opening import Pack
from pipeline.inference.pages.explanation import explain_held_out, explain_query, held_out_fold
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Query
from pipeline.inference.trained_runs import require_trained_on_stored_features, trained_models
from pipeline.messages.errors import DeadpanError
from pipeline.storage.files import write_text
from pipeline.storage.manifest import read_manifest
from pipeline.storage.workspace import Workspace


def _dataset_page(id_: str, models: Sequence[str] | None) -> str:
    workspace = Workspace.at(Path())
    require_trained_on_stored_features(workspace, trained_models(workspace, models))
    samples, dataset = read_manifest(workspace.features)
    if not (sample := next((sample for sample in samples if sample.id == id_), None)):
        raise DeadpanError(
            f"{id_!r} is neither a file nor a sample of {dataset.name}, whose ids look like {samples[0].id}."
        )
    if (fold := held_out_fold(workspace, id_)) is None:
        raise DeadpanError(f"no fold held {id_} out. Choose a sample from reports/predictions.csv, or give its clip.")
    return explain_held_out(Predictor(models=models, fold=fold), sample, fold, f"{id_} of {dataset.name}")


def explain(
    source: str | None,
    query: Query,
    models: Sequence[str] | None,
    whisper: str,
    output: Path | None,
    language: str | None = None,
    trained: Path | Pack = Path(),
) -> Path:
    """Writes the page, and returns its path. `source` is a clip, a sample's id, or None for a typed line."""
    describes_a_line = query.text or query.context or query.context_clip or query.end
    if source and not (Path(source).is_file() or describes_a_line or isinstance(trained, Pack)):
        output = page_path(output, "explain", source)
        write_text(output, _dataset_page(source, models))
        return output
    title = Path(source or "line").name
    output = page_path(output, "explain", Path(title).stem)
    write_text(output, explain_query(Predictor(trained, models, whisper=whisper, language=language), query, title))
    return output


def command(
    source: Annotated[
        str | None, Argument(metavar="CLIP_OR_ID", help="A clip, or the id of a dataset's sample.")
    ] = None,
    text: Text = None,
    speaker: Speaker = "",
    context: Context = None,
    context_speaker: ContextSpeakers = None,
    context_clip: ContextClip = None,
    model: Models = None,
    whisper: Whisper = WHISPER,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: explain-NAME.html.")] = None,
    start: Start = None,
    end: End = None,
    language: Language = None,
    from_: From = None,
    trust: Trust = False,
) -> None:
    trained = project_or_pack(from_, trust)
    query = Query(
        clip=source,
        text=text,
        speaker=speaker,
        context=context or (),
        context_speakers=context_speaker or (),
        context_clip=context_clip,
        start=seconds_option(start, "--start"),
        end=seconds_option(end, "--end"),
    )
    print(explain(source, query, model, whisper, output, language, trained))
