"""Fit the shortcuts, the probes and the SVMs on the models' folds, import tables, and ask the language model."""

from pipeline import starter
from pipeline.config.params import Params
from pipeline.evaluation.baselines.baseline_params import Baselines, table_paths
from pipeline.evaluation.baselines.baseline_systems import baselines, results_on_folds
from pipeline.evaluation.baselines.imported import imported_runs
from pipeline.evaluation.baselines.language.asking import language_model_run
from pipeline.messages.progress import progress
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.sequence import launch
from pipeline.storage.files import new_folder, write_json
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import write_results
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

SECTIONS = ("baselines", "runtime")


def run(params: Params, workspace: Workspace) -> None:
    section = params[Baselines]
    folds, dataset, _ = read_folds(workspace.features)
    samples, _ = read_manifest(workspace.features)
    outside = imported_runs(table_paths(section, workspace.root), folds, dataset, [sample.id for sample in samples])
    if section.language_model:
        outside[section.language_model_row] = language_model_run(section, params[Runtime], folds, dataset, workspace)
    if section.starter:
        from pipeline.evaluation.baselines.starter_model import starter_run  # it imports PyTorch

        outside[starter.NAME] = starter_run(params[Runtime], folds, dataset, workspace)
    fitted = baselines(Store(workspace.features / "aligned"), dataset.modalities)
    with new_folder(workspace.runs / "baselines") as folder:
        for name, baseline in progress(fitted.items(), "baselines", len(fitted), "baseline"):
            write_results(folder / name, results_on_folds(baseline, folds, dataset))
        for name, outside_run in outside.items():
            outside_run.write(folder / name)
        index = {"names": [*fitted, *outside], "language_model": section.language_model}
        write_json(folder / "index.json", index | {"params": section.model_dump()})


if __name__ == "__main__":
    launch(run, SECTIONS, "baselines")
