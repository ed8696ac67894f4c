"""The training loop."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import psutil
import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import get_ema_multi_avg_fn

from models.common.base import Model, task_loss
from models.common.batch import Targets
from pipeline.messages.errors import DivergedError
from pipeline.messages.progress import progress
from pipeline.runtime.devices import DTYPES, choose, to_device
from pipeline.schema.checkpoint import TrainingLog
from pipeline.storage.results import read_checkpoint
from pipeline.storage.store import Store
from pipeline.training.job import FoldJob, Part
from pipeline.training.loader import Loader
from pipeline.training.network import Network
from pipeline.training.train_params import Train
from pipeline.training.warm_start import first_checkpoint

MAX_GRADIENT_NORM = 1.0
MOST_KEPT_BYTES = 768 << 20  # of a fold's features that stay on the device; more are read from disk in every epoch
SMALL_MODEL = 2_000_000  # weights; on a CPU, narrow layers lose more by the casts to bf16 than they gain


def class_weights(part: Part, outputs: int) -> torch.Tensor:
    """Returns the inverse of each class's frequency, or with several labels a sample, the weight of its presence."""
    labels = torch.tensor(part.labels).long()
    if labels.ndim == 2:
        present = labels.sum(0)
        return (len(labels) - present).clamp(min=1) / present.clamp(min=1)
    return len(labels) / (outputs * torch.bincount(labels, minlength=outputs).clamp(min=1))


def targets_of(
    part: Part, rows: np.ndarray, network: Network, weights: torch.Tensor | None, device: torch.device
) -> Targets:
    def taken(column: Sequence[object]) -> torch.Tensor:
        return to_device(torch.tensor([column[row] for row in rows], dtype=torch.float32), device)

    label = taken(part.labels)
    if network.target is not None:
        label = network.target(label)
    elif not network.multi_label:
        label = label.long()
    sample_weights = taken(part.weights) if part.weights else None
    return Targets(label, taken(part.sarcasm), taken(part.valence), weights, sample_weights)


def make_optimizer(network: Network, train: Train) -> torch.optim.AdamW:
    """Builds AdamW with each module's learning rate. Biases and the scales of norms do not decay."""
    modules = [*network.model.own_learning_rates(), (network.top_layers, train.encoder_lr)]
    rates = {parameter: rate for module, rate in modules for parameter in module.parameters()}
    groups = defaultdict(list)
    for parameter in network.parameters():
        rate = rates.get(parameter, train.lr * network.config.lr_scale)
        decay = train.weight_decay if parameter.ndim > 1 else 0.0
        groups[rate, decay].append(parameter)
    settings = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    return torch.optim.AdamW(settings, fused=True)


def rate_factor(step: int, steps: int, train: Train) -> float:
    """Returns what the learning rates are multiplied by at one of so many steps."""
    rising = round(train.warmup_share * steps)
    if step < rising:
        return (step + 1) / (rising + 1)
    if train.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) / 2


def make_schedule(optimizer: torch.optim.Optimizer, model: Model, train: Train, steps_per_epoch: int) -> LambdaLR:
    steps = train.epochs * steps_per_epoch
    restart = model.warmup_epochs * steps_per_epoch if model.restarts_schedule else 0

    def factor(step: int) -> float:
        if step < restart:
            return rate_factor(step, restart, train)
        return rate_factor(step - restart, steps - restart, train)

    return LambdaLR(optimizer, factor)


class EarlyStopping:
    """Keeps a copy of the weights with the lowest validation loss after the warm-up."""

    def __init__(self, patience: int, warmup_epochs: int) -> None:
        self.patience = patience
        self.warmup_epochs = warmup_epochs
        self.loss = math.inf
        self.epoch = -1
        self.weights: dict[str, torch.Tensor] = {}

    def should_stop(self, epoch: int, loss: float, network: torch.nn.Module) -> bool:
        if epoch <= self.warmup_epochs or loss < self.loss:
            self.loss = loss
            self.epoch = epoch
            self.weights = copy.deepcopy(network.state_dict())
        return epoch - self.epoch >= self.patience


@torch.no_grad()
def evaluate(network: torch.nn.Module, loader: Loader, ids: Sequence[str], batch_size: int) -> dict[str, torch.Tensor]:
    """Runs the network on the samples, in fp32, so that a sample's result does not depend on its batch mates."""
    network.eval()
    order = []
    results = defaultdict(list)
    for rows, batch in loader.batches(ids, batch_size):
        output = network(batch)
        order.append(rows)
        for name, value in {"logits": output.logits, "embedding": output.embedding, **output.analysis}.items():
            results[name].append(value.cpu())
    back = np.argsort(np.concatenate(order))
    return {name: torch.cat(values)[back] for name, values in results.items()}


def _precision(job: FoldJob, network: Network) -> str:
    device, precision = choose(job.runtime)
    is_small = sum(parameter.numel() for parameter in network.parameters()) < SMALL_MODEL
    is_left_to_us = job.runtime.without_int8.precision == "auto"
    if device.type == "mps" or (device.type == "cpu" and is_left_to_us and is_small):
        return "fp32"
    return precision


class MovingAverage:
    """A copy of a network whose weights are the moving average of its own, over about so many steps.

    `AveragedModel` would walk through both networks at every step, and wait for the device to count the steps.
    """

    def __init__(self, network: nn.Module, steps: float) -> None:
        self._followed = network
        self._network = copy.deepcopy(network)
        for module in self._network.modules():
            if isinstance(module, nn.RNNBase):  # a copy's weights no longer lie in the one block that cuDNN reads
                module.flatten_parameters()
        self._weights = [weight.detach() for weight in network.parameters()]
        self._averages = [weight.detach() for weight in self._network.parameters()]
        self._blend = get_ema_multi_avg_fn(1 - 1 / max(steps, 1))
        self._next = get_ema_multi_avg_fn(0)  # the first step's weights are taken as they are

    def update(self) -> None:
        self._next(self._averages, self._weights, 0)
        self._next = self._blend

    @property
    def network(self) -> nn.Module:
        """The averaged network, with the buffers that the followed one has now."""
        for own, followed in zip(self._network.buffers(), self._followed.buffers(), strict=True):
            own.copy_(followed.detach())
        return self._network


class Trainer:
    """Trains one network on one fold."""

    def __init__(self, job: FoldJob, train: Train) -> None:
        self.job = job
        self.train = train
        self.device, _ = choose(job.runtime)
        self.rng = np.random.default_rng([job.seed, job.fold])
        torch.manual_seed(int(self.rng.integers(2**62)))
        self.network = Network(job.info, job.workspace.root).to(self.device)
        self.loader = Loader(Store(job.aligned), self.network.config.views, self.device)
        self._prepare_network()

        outputs = job.info.dims.outputs
        self.class_weights = None
        if train.class_weights and outputs > 1:
            self.class_weights = class_weights(job.train, outputs).to(self.device)
        steps = math.ceil(len(job.train.ids) / train.batch_size)
        self.precision = _precision(job, self.network)
        self.optimizer = make_optimizer(self.network, train)
        self.schedule = make_schedule(self.optimizer, self.network.model, train, steps)
        self.loss_scaler = torch.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self.averaged = MovingAverage(self.network, train.average_epochs * steps)
        self._weights = list(self.network.parameters())

    def _prepare_network(self) -> None:
        job, train = self.job, self.train
        if train.init_from and (start := first_checkpoint(train.init_from, job.info.model, job.workspace.root)):
            self.network.start_from(read_checkpoint(start)[0])
        if not train.trains_top_layers:  # whose output is what gets standardised
            share = psutil.virtual_memory().available / (4 * job.runtime.side_by_side)
            self.loader.keep(list(dict.fromkeys(job.train.ids + job.valid.ids)), min(share, MOST_KEPT_BYTES))
        if train.standardize:
            self.network.fit_scalers(batch for _, batch in self.loader.batches(job.train.ids, train.batch_size))
        self.loader.standardise(dict(self.network.scalers.items()))
        if self.network.target is not None:
            self.network.target.fit(np.array(job.train.labels))

    def _step(self, loss: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        self.loss_scaler.scale(loss).backward()
        self.loss_scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM, foreach=True)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.schedule.step()
        self.averaged.update()

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        """Trains for one epoch, and returns the mean of the task's loss and of what the model watches."""
        part, model = self.job.train, self.network.model
        self.network.train()
        model.start_epoch(epoch)
        totals: dict[str, torch.Tensor] = {}
        for rows, batch in self.loader.batches(part.ids, self.train.batch_size, self.rng, self.train.context_dropout):
            with torch.autocast(self.device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
                output = self.network(batch)
            targets = targets_of(part, rows, self.network, self.class_weights, self.device)
            self._step(model.loss(output, targets, epoch, self.train.epochs))
            with torch.no_grad():
                watched = {"train": task_loss(output.logits, targets), **model.watched(output, targets)}
            totals = {name: totals.get(name, 0) + value * len(rows) for name, value in watched.items()}
        return {name: total.item() / len(part.ids) for name, total in totals.items()}

    def _validation_loss(self) -> float:
        part = self.job.valid
        logits = evaluate(self.averaged.network, self.loader, part.ids, self.train.batch_size)["logits"]
        targets = targets_of(part, np.arange(len(part.ids)), self.network, self.class_weights, self.device)
        return task_loss(logits.to(self.device), targets).item()

    def _finish(self, weights: dict[str, torch.Tensor]) -> None:
        self.network.load_state_dict(weights)
        self.network.fit_for_missing_inputs(self.loader, self.job.train.ids)

    def fit(self, log_epoch: Callable[[Mapping[str, float]], None] | None = None) -> TrainingLog:
        """Trains until the validation loss stops falling, and leaves the network with its best epoch's weights."""
        job, train = self.job, self.train
        stopping = EarlyStopping(train.patience, self.network.model.warmup_epochs)
        history = []
        label = f"{job.info.model}, fold {job.fold}"
        for epoch in progress(range(train.epochs), label, train.epochs, "epoch", after_s=60):
            means = self._train_epoch(epoch)
            loss = self._validation_loss()
            if not math.isfinite(loss):
                raise DivergedError(
                    f"{job.info.model} diverged in fold {job.fold}, epoch {epoch + 1}. "
                    "Lower train.lr, or set runtime.precision to fp32."
                )
            history.append({"epoch": epoch + 1, **means, "valid": loss})
            if log_epoch:
                log_epoch(history[-1])
            if stopping.should_stop(epoch, loss, self.averaged.network):
                break
        self._finish(stopping.weights)
        return TrainingLog(
            history=history,
            best_epoch=stopping.epoch + 1,
            valid_loss=stopping.loss,
            batch_size=train.batch_size,
            parameters=sum(weight.numel() for weight in self.network.parameters() if weight.requires_grad),
            computed_in=f"{self.precision} on {self.device.type}",
        )
