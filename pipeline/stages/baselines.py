"""Fit the shortcuts, the probes and the SVMs on the models' folds."""

from pipeline.config.params import Params
from pipeline.evaluation.baseline_systems import baselines
from pipeline.runtime.launch import launch
from pipeline.runtime.progress import progress
from pipeline.storage.files import new_folder, write_json
from pipeline.storage.folds import read_folds
from pipeline.storage.results import FoldResult, write_results
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

SECTIONS = ()


def run(params: Params, workspace: Workspace) -> None:
    folds, dataset, _ = read_folds(workspace.features)
    systems = baselines(Store(workspace.features / "aligned"), dataset.modalities)
    with new_folder(workspace.runs / "baselines") as folder:
        for name, baseline in progress(systems.items(), "baselines", len(systems), "baseline"):
            results = [
                FoldResult(draw, number, [sample.id for sample in fold.test], outputs, {})
                for number, fold in enumerate(folds)
                for draw, outputs in enumerate(baseline(fold, dataset))
            ]
            write_results(folder / name, results, {})
        write_json(folder / "index.json", {"names": list(systems)})


if __name__ == "__main__":
    launch(run, SECTIONS)
