"""`deadpan explain`"""

import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.inference.ensemble import trained_models
from pipeline.inference.explanation import explanation
from pipeline.inference.predictor import Predictor, Query
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.files import write_text
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import read_results
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace


def _dataset_page(id_: str, models: Sequence[str] | None) -> str:
    workspace = Workspace.at(Path())
    results, description = read_results(workspace.runs / trained_models(workspace, models)[0])
    if description["features"]["fingerprint"] != Store(workspace.features / "aligned").fingerprint:
        raise DeadpanError("features/ has changed since the models were trained. Run `dvc repro`.")
    samples, dataset = read_manifest(workspace.features)
    if not (sample := next((sample for sample in samples if sample.id == id_), None)):
        raise DeadpanError(
            f"{id_!r} is neither a file nor a sample of {dataset.name}, whose ids look like {samples[0].id}."
        )
    if (fold := next((result.fold for result in results if id_ in result.ids), None)) is None:
        raise DeadpanError(f"no fold held {id_} out. Choose a sample from reports/predictions.csv, or give its clip.")
    about = f"Label: {dataset.task} = {sample.labels[dataset.task]}. The models of fold {fold}, which held it out."
    return explanation(
        Predictor(models=models, fold=fold), sample, workspace.features, f"{id_} of {dataset.name}", about
    )


def explain(source: str, query: Query, models: Sequence[str] | None, whisper: str, output: Path | None) -> Path:
    if Path(source).is_file() or query.text or query.context or query.context_clip or query.end:
        predictor, name = Predictor(models=models, whisper=whisper), Path(source).stem
        sample = predictor.to_sample(query, name)
        about = "The mean of all folds' models."
        if query.text is None:
            about += " The transcript is Whisper's."
        with predictor.extracted([sample]) as workspace:
            page = explanation(predictor, sample, workspace.features, Path(source).name, about)
    else:
        name, page = source, _dataset_page(source, models)
    output = output or Path("explain-" + re.sub(r"[^\w-]", "_", name)[:100] + ".html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise DeadpanError(f"--output is {output}. Give a name that ends in .html.")
    write_text(output, page)
    return output
