"""Write `reports/`. Nothing in it tells the time, so a diff shows only what changed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

import pipeline
from pipeline.core.files import Json, digest, new_folder, read_json, stamped, write_text
from pipeline.core.manifest import Dataset
from pipeline.core.params import Params, flatten
from pipeline.core.settings import Report
from pipeline.core.stage import launch
from pipeline.core.store import Store
from pipeline.core.workspace import Workspace
from pipeline.evaluation.assessment import assess
from pipeline.evaluation.audit import audit
from pipeline.evaluation.folds import read_folds
from pipeline.evaluation.predictions import Predictions, csv_text, to_csv
from pipeline.evaluation.results import FoldResult, read_results
from pipeline.reports.document import diffable_json, to_markdown
from pipeline.reports.page import page
from pipeline.reports.summary import summary

SECTIONS = ("models", "report")
LIBRARIES = ("torch", "torchaudio", "transformers", "ultralytics", "open_clip_torch", "av", "numpy", "scikit-learn")
BASELINE_METRICS = 3  # the first few only, which keeps `dvc exp show` narrow


def _params_used(dataset: Dataset, aligned: Json, split: Json, descriptions: Mapping[str, Json]) -> Json:
    """As the stages recorded them, which `params.yaml` may no longer say."""
    first = next(iter(descriptions.values()))
    used = {
        "data": {name: getattr(dataset, name) for name in ("name", "format", "task", "modalities", "on_bad_clip")},
        **aligned["params"],
        "split": split["params"],
        "models": list(descriptions),
        "model": {"layers": first["dims"]["layers"]},
        "train": first["train"] | {"seeds": first["seeds"]},
        "runtime": first["runtime"],
    }
    return flatten(used | {name: description["config"] for name, description in descriptions.items()})


def _metrics(details: Json) -> Json:
    return {
        name: {
            metric: values[0]
            for metric, values in list(system["overall"].items())[
                : None if name in details["models"] else BASELINE_METRICS
            ]
        }
        for name, system in details["systems"].items()
    }


def _write_plot_data(folder: Path, model: str, results: Sequence[FoldResult], system: Predictions) -> None:
    losses = [
        [epoch[0]["epoch"], *(f"{np.mean([fold[part] for fold in epoch]):.4f}" for part in ("train", "valid"))]
        for epoch in zip(*(result.course["history"] for result in results), strict=False)
    ]  # the mean over folds and seeds, for the epochs that all of them ran
    write_text(folder / "loss" / f"{model}.csv", csv_text([["epoch", "train", "valid"], *losses]))
    pooled = system.pooled()
    shown = system.name_of if system.classes else lambda value: int(np.sign(value))
    pairs = [[shown(a), shown(b)] for said in pooled.predictions for a, b in zip(pooled.labels, said, strict=True)]
    write_text(folder / "confusion" / f"{model}.csv", csv_text([["label", "prediction"], *pairs]))


def run(params: Params, workspace: Workspace) -> None:
    report, (folds, dataset, split) = params[Report], read_folds(workspace.features)
    samples = {sample.id: sample for fold in folds for sample in fold.test}
    aligned = Store(workspace.features / "aligned").meta
    runs, descriptions = {}, {}
    for name in params.models:
        runs[name], descriptions[name] = read_results(workspace.runs / name)
    trained = {name: Predictions.of(results, folds, dataset) for name, results in runs.items()}
    baselines = {
        name: Predictions.of(read_results(workspace.runs / "baselines" / name)[0], folds, dataset)
        for name in read_json(workspace.runs / "baselines" / "index.json")["names"]
    }
    assignment = [[[sample.id for sample in part] for part in (f.train, f.valid, f.test)] for f in folds]
    details = {
        "dataset": {name: value for name, value in asdict(dataset).items() if name != "bad_clips"},
        "split": {"protocol": split["protocol"], "fingerprint": digest(assignment)[:16]},
        "models": {name: description["title"] for name, description in descriptions.items()},
        **assess(trained, baselines, samples, report.resamples),
        "audit": audit(workspace.features, folds, report.weak_alignment),
        "encoders": aligned["encoders"],
        "trained_in": sorted({result.course["computed_in"] for results in runs.values() for result in results}),
        "libraries": {"deadpan": pipeline.__version__} | {name: version(name) for name in LIBRARIES},
        "params": _params_used(dataset, aligned, split, descriptions) | flatten({"report": report.model_dump()}),
    }
    files = {
        "details.json": diffable_json(stamped(details)) + "\n",
        "predictions.csv": to_csv(trained | baselines),
        "summary.md": to_markdown(*summary(details)),
        "index.html": page(details, runs, trained, samples, dataset),
        "metrics.json": json.dumps(_metrics(details), indent=2) + "\n",
    }
    with new_folder(workspace.reports / "plots") as folder:
        for name in runs:
            _write_plot_data(folder, name, runs[name], trained[name])
    for name, text in files.items():
        write_text(workspace.reports / name, text)
    print("Read reports/summary.md, or open reports/index.html.")


if __name__ == "__main__":
    launch(run, SECTIONS)
