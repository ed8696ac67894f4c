"""One job from start to end: train, answer on the test samples, and leave both in the cache."""

from collections.abc import Callable, Mapping

import torch

from pipeline.cache.entries import Cache
from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.devices import choose, reuse_freed_memory
from pipeline.storage.tensors import Arrays
from pipeline.training.fit import Trainer, evaluate
from pipeline.training.job import FoldJob
from pipeline.training.loader import Loader
from pipeline.training.network import Network, signature
from pipeline.training.train_params import train_settings


def held_out_outputs(network: Network, loader: Loader, ids: list[str], batch_size: int) -> Arrays:
    """Runs the network on held-out samples, and returns the arrays of a `FoldResult`."""
    outputs = evaluate(network, loader, ids, batch_size)
    outputs["output"] = network.answers(outputs.pop("logits"))
    if network.multi_label:
        outputs["prediction"] = (outputs["output"] >= 0.5).long()
    return {name: value.numpy() for name, value in outputs.items()}


def train_fold(job: FoldJob, threads: int, log_epoch: Callable[[Mapping[str, float]], None] | None = None) -> None:
    """Trains a fold into the cache. On a GPU, it starts again with smaller batches or unrepeatably if it has to."""
    reuse_freed_memory()
    torch.set_num_threads(threads)
    torch.use_deterministic_algorithms(choose(job.runtime)[0].type == "cuda")
    train = train_settings(job.info)
    remark = ""
    while True:
        try:
            trainer = Trainer(job, train)
            log = trainer.fit(log_epoch)
            outputs = held_out_outputs(trainer.network, trainer.loader, job.test_ids, train.batch_size)
            break
        except torch.OutOfMemoryError as error:
            if train.batch_size == 1:
                raise DeadpanError("one sample does not fit in the GPU's memory. Lower align.max_steps.") from error
            train = train.model_copy(update={"batch_size": train.batch_size // 2})
            warn(f"out of GPU memory: fold {job.fold} starts again with batches of {train.batch_size}")
        except RuntimeError as error:
            if not torch.are_deterministic_algorithms_enabled() or "deterministic" not in str(error):
                raise
            torch.use_deterministic_algorithms(False)
            warn(f"{job.info.model} will not repeat exactly on this GPU: {str(error).partition(',')[0]}")
            remark = ", not repeatable"
    log = log.model_copy(update={"computed_in": log.computed_in + remark})
    if job.keep_weights:
        network = trainer.network.cpu()
        Cache.of(job.workspace, "weights").put(job.key, network.weights(), {"signature": signature(network, job.info)})
    Cache.of(job.workspace, "folds").put(job.key, outputs, log.model_dump())
