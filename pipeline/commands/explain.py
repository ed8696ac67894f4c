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
from pipeline.inference.pages.explanation import explanation
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Query
from pipeline.inference.trained_runs import require_trained_on_stored_features, trained_models
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import label_text
from pipeline.storage.files import write_text
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import read_results
from pipeline.storage.workspace import Workspace


def _dataset_page(id_: str, models: Sequence[str] | None) -> str:
    workspace = Workspace.at(Path())
    names = trained_models(workspace, models)
    require_trained_on_stored_features(workspace, names)
    results = read_results(workspace.runs / names[0])
    samples, dataset = read_manifest(workspace.features)
    if not (sample := next((sample for sample in samples if sample.id == id_), None)):
        raise DeadpanError(
            f"{id_!r} is neither a file nor a sample of {dataset.name}, whose ids look like {samples[0].id}."
        )
    if (fold := next((result.fold for result in results if id_ in result.ids), None)) is None:
        raise DeadpanError(f"no fold held {id_} out. Choose a sample from reports/predictions.csv, or give its clip.")
    label = "Its label is withheld."
    if dataset.task in sample.labels:
        label = f"Label: {dataset.task} = {label_text(sample.labels[dataset.task])}."
    about = f"{label} The models of fold {fold}, which held it out."
    predictor = Predictor(models=models, fold=fold)
    return explanation(predictor, sample, workspace.features, f"{id_} of {dataset.name}", about)


def _line_page(query: Query, title: str, predictor: Predictor) -> str:
    sample = predictor.to_sample(query, Path(title).stem)
    is_refitted = predictor.pack and predictor.pack.info.refitted
    about = "The models that were refitted on all the data." if is_refitted else "The mean of all folds' models."
    if query.text is None:
        about += " The transcript is Whisper's."
    with predictor.extracted([sample]) as scratch:
        return explanation(predictor, sample, scratch.features, title, about)


def explain(
    source: str | None,
    query: Query,
    models: Sequence[str] | None,
    whisper: str,
    output: Path | None,
    language: str | None = None,
    trained: Path | Pack = Path(),
) -> Path:
    """`source` is a clip, a sample's id, or None for a typed line. `trained` is the project, or a pack."""
    describes_a_line = query.text or query.context or query.context_clip or query.end
    if source and not (Path(source).is_file() or describes_a_line or isinstance(trained, Pack)):
        output = page_path(output, "explain", source)
        write_text(output, _dataset_page(source, models))
        return output
    title = Path(source or "line").name
    output = page_path(output, "explain", Path(title).stem)
    write_text(output, _line_page(query, title, Predictor(trained, models, whisper=whisper, language=language)))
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
