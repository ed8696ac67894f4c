"""One network on all the data, trained for as many epochs as the folds needed."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

import torch

from pipeline.config.params import Params, with_defaults
from pipeline.messages.errors import DeadpanError, DivergedError
from pipeline.messages.progress import progress
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import CheckpointInfo
from pipeline.schema.dataset import Fold
from pipeline.schema.sample import Sample
from pipeline.storage.files import digest
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.training.cross_validation import training_parts
from pipeline.training.fit import Trainer
from pipeline.training.job import FoldJob
from pipeline.training.network import signature
from pipeline.training.train_params import train_settings


class FixedEpochs(Trainer):
    """Trains for a given number of epochs, with nothing held out. The learning rate follows the folds' schedule."""

    def fit_for(self, epochs: int) -> None:
        model = self.job.info.model
        for epoch in progress(range(epochs), f"{model}, on all the data", epochs, "epoch"):
            if not math.isfinite(self._train_epoch(epoch)["train"]):
                raise DivergedError(f"{model} diverged on all the data. Lower train.lr, and run `dvc repro`.")
        self._finish(self.averaged.network.state_dict())


def refit_samples(workspace: Workspace) -> list[Sample]:
    """Returns every labelled sample, but for the show that the protocol `transfer` keeps for a last test."""
    folds, dataset, split = read_folds(workspace.features)
    aligned = Store(workspace.features / "aligned")
    samples = [sample for sample in read_manifest(workspace.features)[0] if sample.id in aligned]
    if split.params["protocol"] == "transfer":
        in_a_fold = {sample.id for fold in folds for sample in fold.samples}
        samples = [sample for sample in samples if sample.id in in_a_fold]
    return [sample for sample in samples if dataset.task in sample.labels]


def _with_commonest_settings(checkpoints: Sequence[CheckpointInfo]) -> list[CheckpointInfo]:
    """Returns the checkpoints with the commonest settings. They differ only under `train.by_fold`."""
    keys = [digest(info.config, info.train, info.dims.layers) for info in checkpoints]
    commonest, _ = Counter(keys).most_common(1)[0]
    return [info for info, key in zip(checkpoints, keys, strict=True) if key == commonest]


def refit(checkpoints: Sequence[CheckpointInfo], workspace: Workspace) -> tuple[Arrays, CheckpointInfo]:
    """Trains a model on all the data, with its checkpoints' settings and first seed, for their median best epoch."""
    alike = _with_commonest_settings(checkpoints)
    epochs = median_high(info.epoch for info in alike)
    info = alike[0].model_copy(update={"fold": 0, "held_out": [], "epoch": epochs})
    train = train_settings(info)
    if train.shuffle_labels:
        raise DeadpanError(
            f"{info.model} was trained on shuffled labels. Unset train.shuffle_labels, and run `dvc repro`."
        )
    samples = refit_samples(workspace)
    everything, _ = training_parts(Fold(samples, samples, []), info.features.dataset, train.balance, None)
    runtime = Params(with_defaults({"runtime": info.runtime}))[Runtime]
    job = FoldJob(
        info=info,
        seed=info.seed,
        fold=0,
        train=everything,
        valid=everything,  # which is never looked at
        test_ids=[],
        aligned=workspace.features / "aligned",
        workspace=workspace,
        runtime=runtime,
        keep_weights=True,
    )
    torch.set_num_threads(runtime.cores)
    trainer = FixedEpochs(job, train)
    trainer.fit_for(epochs)
    network = trainer.network.cpu()
    return network.weights(), info.model_copy(update={"signature": signature(network, info)})
