"""All that a report is made from: the folds, and what each model and baseline predicted for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.evaluation.predictions import Predictions
from pipeline.schema.checkpoint import RunInfo
from pipeline.schema.dataset import Dataset, Fold, SplitDescription
from pipeline.schema.sample import Sample
from pipeline.storage.files import read_json
from pipeline.storage.folds import read_folds
from pipeline.storage.results import FoldResult, read_outside_system, read_results, read_run
from pipeline.storage.workspace import Workspace


@dataclass(frozen=True)
class ModelRun:
    info: RunInfo
    results: list[FoldResult]
    predictions: Predictions

    @property
    def title(self) -> str:
        return self.info.title


@dataclass(frozen=True)
class RunResults:
    workspace: Workspace
    dataset: Dataset
    folds: list[Fold]
    split: SplitDescription
    samples: dict[str, Sample]  # those that a fold tests, by id
    models: dict[str, ModelRun]
    baselines: dict[str, Predictions]  # with the outside systems
    language_model: str | None

    @property
    def model_predictions(self) -> dict[str, Predictions]:
        return {name: model.predictions for name, model in self.models.items()}


def read_run_results(workspace: Workspace, model_names: Sequence[str]) -> RunResults:
    folds, dataset, split = read_folds(workspace.features)
    models = {}
    for name in model_names:
        results = read_results(workspace.runs / name)
        info = read_run(workspace.runs / name)
        models[name] = ModelRun(info, results, Predictions.of(results, folds, dataset, split).of_model(info))
    index = read_json(workspace.runs / "baselines" / "index.json")
    baselines = {}
    for name in index["names"]:
        folder = workspace.runs / "baselines" / name
        outside = read_outside_system(folder)
        baselines[name] = Predictions.of_baseline(read_results(folder), folds, dataset, split, outside)
    samples = {sample.id: sample for fold in folds for sample in fold.test}
    return RunResults(workspace, dataset, folds, split, samples, models, baselines, index.get("language_model"))
