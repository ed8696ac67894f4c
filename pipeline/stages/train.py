"""Train one model on every fold and seed: `python -m pipeline.stages.train MODEL`."""

import sys
from functools import partial

from pipeline.config.params import Params
from pipeline.messages.errors import warn
from pipeline.runtime.fold_workers import start_fork_server
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages.launching.sequence import launch
from pipeline.storage.files import new_folder
from pipeline.storage.folds import read_fold
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace
from pipeline.training.cross_validation import describe, plan, train_missing, write_run
from pipeline.training.train_params import Train, cautions
from pipeline.training.warm_start import write_learned_from

SECTIONS = ("model", "train", "runtime")  # and the model's own


def run(model: str, params: Params, workspace: Workspace) -> None:
    runtime = params[Runtime]
    if runtime.device in ("auto", "cpu") and runtime.side_by_side > 1 and not runtime.scheduler:
        start_fork_server()  # it imports PyTorch while this process does
    jobs = plan(model, params, workspace, keep_weights=True)
    messages = cautions(model, params)
    for message in messages:
        warn(message)
    train_missing(jobs, model)
    info = describe(model, params, Store(workspace.features / "aligned"))
    first_fold, _ = read_fold(workspace.features, 0)
    with new_folder(workspace.runs / model) as folder:
        write_run(folder, info, jobs, params[Train], messages)
        write_learned_from(folder, first_fold, params[Train].init_from, model, workspace.root)


if __name__ == "__main__":
    launch(partial(run, sys.argv[1]), (*SECTIONS, sys.argv[1]), f"train@{sys.argv[1]}")
