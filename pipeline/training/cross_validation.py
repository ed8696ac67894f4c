"""Cross-validation: plans a model's folds, and trains those that the cache does not hold."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

import models
from pipeline.cache.code_versions import code_version, confirm_loaded
from pipeline.cache.entries import Cache
from pipeline.config.params import Params
from pipeline.messages.errors import DeadpanError
from pipeline.messages.progress import progress
from pipeline.runtime.cluster import on_cluster
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import CheckpointInfo, ModelInfo, RunInfo, Sizes, TrainingLog
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import read_feature_info
from pipeline.storage.folds import for_validation, read_folds, split_name, target_values
from pipeline.storage.results import FoldResult, write_checkpoint, write_results
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace
from pipeline.training.job import FoldJob, Part
from pipeline.training.train_params import Depth, Train, of_each_fold, train_settings
from pipeline.training.warm_start import checked_start

# `train.balance`: loss weights under which speaker, show or file format says nothing of the label.


def overlap_weights(groups: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Each group gets the class shares of the whole, as far as it has the classes. One of a single class weighs 0."""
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
    """The weights of the training and the validation part, each with a mean of 1."""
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
    if not balance:
        return train, valid
    weights = balanced([fold.train, fold.valid], [train.labels, valid.labels], balance, dataset)
    return replace(train, weights=weights[0]), replace(valid, weights=weights[1])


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


def plan(
    model: str, params: Params, workspace: Workspace, keep_weights: bool, on_validation: bool = False
) -> list[FoldJob]:
    """`on_validation` has each fold predict its validation part, in place of its test part."""
    train = params[Train]
    folds, dataset, _ = read_folds(workspace.features)
    store = Store(workspace.features / "aligned")
    infos = [describe(model, settings, store) for settings in of_each_fold(params, len(folds), split_name(folds))]
    if train.init_from:
        start = checked_start(train.init_from, model, infos[0].features, folds, workspace.root)
        infos = [info.model_copy(update={"started_from": start}) for info in infos]
    if on_validation:
        folds = for_validation(folds)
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
                runtime=params[Runtime],
                keep_weights=keep_weights,
            )
            jobs.append(job)
    return jobs


def _is_done(job: FoldJob) -> bool:
    """Not if it fell back to smaller batches for lack of memory: there may be enough now."""
    kinds = ["folds", "weights"] if job.keep_weights else ["folds"]
    if not all(Cache.of(job.workspace, kind).holds(job.key) for kind in kinds):
        return False
    return result_of(job).log.batch_size == train_settings(job.info).batch_size


def _train(side_by_side: int, job: FoldJob) -> None:
    """A cluster repeats the jobs of a worker that it has lost, even those that were finished."""
    from pipeline.training.fold_training import train_fold

    if _is_done(job):
        return
    for module in job.modules:
        import_module(module)
    confirm_loaded(job.modules, job.code)
    train_fold(job, threads=max(1, job.runtime.cores // side_by_side))


def train_missing(jobs: Sequence[FoldJob], label: str) -> int:
    """Returns how many folds had to be trained."""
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
        modules = tuple(sorted({module for job in missing for module in job.modules}))
        shared = missing[0].workspace.cache_folder
        finished = on_cluster(runtime.scheduler, train, missing, shared, partial(code_version, *modules))
    else:
        side_by_side = Parallel(at_once, return_as="generator_unordered", batch_size=1)
        finished = side_by_side(delayed(train)(job) for job in missing)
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


# Writing a model's finished jobs into its folder under `runs/`.


def write_trained(path: Path, job: FoldJob) -> None:
    """The checkpoint of a job that kept its weights."""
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
    run = RunInfo(**dict(info), seeds=train.seeds, by_fold=train.by_fold, cautions=cautions, folds=names)
    write_results(folder, results, run)
