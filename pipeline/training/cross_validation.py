"""Cross-validation: plans a model's folds, and trains those that the cache does not hold."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import models
from pipeline.cache.entries import Cache
from pipeline.config.params import Params
from pipeline.messages.errors import DeadpanError
from pipeline.messages.progress import progress
from pipeline.provenance.code import confirm_loaded
from pipeline.runtime.cluster import numerics_for, on_cluster
from pipeline.runtime.fold_workers import side_by_side
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json
from pipeline.schema.checkpoint import CheckpointInfo, ModelInfo, RunInfo, Sizes, TrainingLog
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import read_feature_info
from pipeline.storage.folds import corpus_weights, for_validation, read_folds, split_name, target_values
from pipeline.storage.results import FoldResult, write_checkpoint, write_results
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace
from pipeline.training.job import FoldJob, Part, training_provenance
from pipeline.training.live_curves import live_curves
from pipeline.training.train_params import Depth, Train, of_each_fold, train_settings
from pipeline.training.warm_start import checked_start


def overlap_weights(groups: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Returns loss weights under which a sample's group says nothing of its label. A group of one class weighs 0."""
    from sklearn.metrics.cluster import contingency_matrix  # over a second, in each process that trains

    counts = contingency_matrix(groups, labels)
    group, label = (np.unique(values, return_inverse=True)[1] for values in (np.asarray(groups), labels))
    within = counts / counts.sum(1, keepdims=True)
    mixed = 1 - np.square(within).sum(1)
    return mixed[group] * (counts.sum(0) / counts.sum())[label] / within[group, label]


def _group(sample: Sample, by: Sequence[str]) -> str:
    properties = {"speaker": sample.speaker_key, "show": sample.show.casefold(), "format": sample.formats}
    return repr([properties[name] for name in by])


def balanced(
    parts: Sequence[list[Sample]], labels: Sequence[ArrayLike], by: Sequence[str], dataset: Dataset
) -> list[list[float]]:
    """Returns the weights for `train.balance` of the training and the validation part, each with a mean of 1."""
    if not dataset.classes or dataset.multi_label:
        kind = "several labels a sample" if dataset.multi_label else "a number"
        raise DeadpanError(f"train.balance needs one class a sample, and {dataset.task} is {kind}. Set it to [].")
    groups = [_group(sample, by) for part in parts for sample in part]
    weights = overlap_weights(groups, np.concatenate(labels))
    pieces = np.split(weights, [len(parts[0])])
    if not all(piece.any() for piece in pieces):
        raise DeadpanError(
            f"in raw/{dataset.name}, {' and '.join(by)} decide the label of every training or validation sample of a "
            "fold, so train.balance leaves nothing to learn from. List less in it, or set it to []."
        )
    return [(piece / piece.mean()).tolist() for piece in pieces]


def _part(samples: list[Sample], dataset: Dataset, shuffle: np.random.Generator | None) -> Part:
    labelled = samples if shuffle is None else [samples[i] for i in shuffle.permutation(len(samples))]
    return Part(
        ids=[sample.id for sample in samples],
        labels=target_values(labelled, dataset).tolist(),
        sarcasm=[math.nan if sample.sarcasm is None else float(sample.sarcasm) for sample in labelled],
        valence=[math.nan if sample.valence is None else sample.valence for sample in labelled],
    )


def training_parts(
    fold: Fold, dataset: Dataset, balance: Sequence[str], shuffle: np.random.Generator | None
) -> tuple[Part, Part]:
    train = _part(fold.train, dataset, shuffle)
    valid = _part(fold.valid, dataset, shuffle)
    if balance:
        weights = balanced([fold.train, fold.valid], [train.labels, valid.labels], balance, dataset)
        train, valid = replace(train, weights=weights[0]), replace(valid, weights=weights[1])
    if (by_corpus := corpus_weights(fold.train, dataset)) is not None:
        both = by_corpus * (train.weights or 1)
        train = replace(train, weights=(both / both.mean()).tolist())
    return train, valid


def describe(model: str, params: Params, store: Store) -> ModelInfo:
    config = params.section(model, models.config_class(model))
    features = read_feature_info(store)
    dataset = features.dataset
    train = params[Train].fitted_to(len(list(store)))
    sizes = Sizes(
        widths={modality: store.shapes[f"{config.views[0]}.{modality}"][0] for modality in dataset.modalities},
        outputs=len(dataset.classes) if dataset.classes else 1,
        layers=params[Depth].layers,
        humour_width=store.shapes.get("tokens.humour", [0])[0],
    )
    return ModelInfo(
        model=model,
        title=config.title,
        config=config.model_dump(),
        dims=sizes,
        train=train.model_dump(exclude={"seeds", "by_fold", "tuned_on"}),
        features=features,
        runtime=params[Runtime].model_dump(include={"device", "precision"}),
    )


def settled_runtime(runtime: Runtime, workspace: Workspace) -> tuple[Runtime, Json]:
    """Gives `auto` one meaning for all folds, on whichever machine each is trained. Also returns that meaning."""
    found = numerics_for(runtime, workspace.cache_folder)
    pinned = runtime.with_auto_as(found["precision"])
    if runtime.device == "auto":
        pinned = pinned.model_copy(update={"device": found["device"]})
    # Under `auto`, a small network on a CPU is trained in fp32 whatever the CPU has.
    is_auto = runtime.without_int8.precision == "auto"
    return pinned, {"device": found["device"], "precision": ("up to " if is_auto else "") + found["precision"]}


def plan(
    model: str, params: Params, workspace: Workspace, keep_weights: bool, on_validation: bool = False
) -> list[FoldJob]:
    """Returns a job for each seed and fold. `on_validation`, a fold predicts its validation part and not its test."""
    train = params[Train]
    folds, dataset, split = read_folds(workspace.features)
    store = Store(workspace.features / "aligned")
    infos = [describe(model, settings, store) for settings in of_each_fold(params, len(folds), split_name(folds))]
    if train.init_from:
        start = checked_start(train.init_from, model, infos[0].features, folds, split, workspace.root)
        infos = [info.model_copy(update={"started_from": start}) for info in infos]
    if on_validation:
        folds = for_validation(folds)
    runtime, numerics = settled_runtime(params[Runtime], workspace)
    jobs = []
    for seed in train.seeds:
        for number, (fold, info) in enumerate(zip(folds, infos, strict=True)):
            shuffle = np.random.default_rng([seed, number, 1]) if train.shuffle_labels else None
            training, validation = training_parts(fold, dataset, train_settings(info).balance, shuffle)
            job = FoldJob(
                info=info,
                seed=seed,
                fold=number,
                train=training,
                valid=validation,
                test_ids=[sample.id for sample in fold.test],
                aligned=store.folder,
                workspace=workspace,
                runtime=runtime,
                keep_weights=keep_weights,
                numerics=numerics,
            )
            jobs.append(job)
    return jobs


def _is_done(job: FoldJob) -> bool:
    """Says whether the cache has a job. One that fell back to smaller batches is tried again, with today's memory."""
    kinds = ["folds", "weights"] if job.keep_weights else ["folds"]
    if not all(Cache.of(job.workspace, kind).holds(job.key) for kind in kinds):
        return False
    return result_of(job).log.batch_size == train_settings(job.info).batch_size


def _train(at_once: int, job: FoldJob) -> None:
    """Trains a job unless it is done, since a cluster repeats even the finished jobs of a worker that it has lost."""
    from pipeline.training.fold_training import train_fold

    if _is_done(job):
        return
    import_module(f"models.{job.info.model}.model")
    confirm_loaded(job.code)
    with live_curves(job) as log_epoch:
        train_fold(job, max(1, job.runtime.cores // at_once), log_epoch)


def train_missing(jobs: Sequence[FoldJob], label: str) -> int:
    """Trains the jobs that the cache lacks, and returns how many those were."""
    missing = list({job.key: job for job in jobs if not _is_done(job)}.values())
    if not missing:
        return 0
    from pipeline.runtime.devices import processes

    # Of all the jobs, and not of those missing: the number of threads decides the rounding.
    runtime = missing[0].runtime
    at_once = processes(runtime, len(jobs))
    train = partial(_train, at_once)
    finished: Iterator[None]
    if runtime.scheduler:
        codes = list({job.code.version: job.code for job in missing}.values())
        shared = missing[0].workspace.cache_folder
        finished = on_cluster(runtime.scheduler, train, missing, shared, codes)
    else:
        finished = side_by_side(train, missing, at_once, runtime.device == "cpu", runtime.workers == "auto")
    try:
        return sum(1 for _ in progress(finished, label, len(missing), "fold"))
    except BrokenExecutor as error:
        raise DeadpanError(
            "a training process was killed, most likely for lack of memory. "
            "Lower runtime.workers or train.batch_size, and run again; finished folds are kept."
        ) from error


def result_of(job: FoldJob) -> FoldResult:
    outputs, log = Cache.of(job.workspace, "folds").get(job.key)
    return FoldResult(job.seed, job.fold, job.test_ids, outputs, TrainingLog.model_validate(log))


def write_trained(path: Path, job: FoldJob) -> None:
    """Writes the checkpoint of a job that kept its weights."""
    weights, signed = Cache.of(job.workspace, "weights").get(job.key)
    info = CheckpointInfo(
        **dict(job.info),
        seed=job.seed,
        fold=job.fold,
        held_out=job.test_ids,
        epoch=result_of(job).log.best_epoch,
        signature=signed["signature"],
    )
    write_checkpoint(path, weights, info)


def write_run(folder: Path, info: ModelInfo, jobs: list[FoldJob], train: Train, cautions: list[str]) -> None:
    results = [result_of(job) for job in jobs]
    for job, result in zip(jobs, results, strict=True):
        write_trained(folder / f"{result.name}.safetensors", job)
    names = [result.name for result in results]
    info = info.model_copy(update={"started_from": jobs[0].info.started_from})
    provenance = training_provenance(info, jobs[0].code, jobs[0].numerics)
    run = RunInfo(
        **dict(info), seeds=train.seeds, by_fold=train.by_fold, cautions=cautions, folds=names, provenance=provenance
    )
    write_results(folder, results, run)
