"""Train one model on every fold and seed: `python -m pipeline.stages.train MODEL`."""

import sys
from functools import partial

import models
from pipeline.core.errors import warn
from pipeline.core.files import new_folder
from pipeline.core.params import Params
from pipeline.core.settings import Runtime, Train
from pipeline.core.stage import launch
from pipeline.core.store import Store
from pipeline.core.tensors import save_tensors
from pipeline.core.workspace import Workspace
from pipeline.evaluation.results import write_results
from pipeline.preflight import cautions
from pipeline.training.folds import describe, plan, result_of, train_missing

SECTIONS = ("model", "train", "runtime")  # and the model's own


def run(model: str, params: Params, workspace: Workspace) -> None:
    jobs, messages = plan(model, params, workspace, keep_weights=True), cautions(model, params)
    for message in messages:
        warn(message)
    train_missing(jobs, model)
    results = [result_of(job) for job in jobs]
    numerics = params[Runtime].model_dump(include={"device", "precision"})
    shared = {"title": models.config_class(model).title, "runtime": numerics}
    with new_folder(workspace.runs / model) as folder:
        for job, result in zip(jobs, results, strict=True):
            own = {"seed": job.seed, "fold": job.fold, "held_out": job.test_ids, "epoch": result.course["best_epoch"]}
            weights, _ = workspace.cache("weights").get(job.key)
            save_tensors(folder / f"{result.name}.safetensors", weights, job.description | shared | own)
        description = describe(model, params, Store(workspace.features / "aligned")) | shared
        description |= params[Train].model_dump(include={"seeds", "by_fold"}) | {"cautions": messages}
        write_results(folder, results, description)


if __name__ == "__main__":
    launch(partial(run, sys.argv[1]), (*SECTIONS, sys.argv[1]))
