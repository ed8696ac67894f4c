"""The optimizer, the schedule of its learning rate, and when to stop."""

import copy
import math
from collections import defaultdict

import torch
from torch.optim.lr_scheduler import LambdaLR

from models.common.base import Model
from pipeline.training.network import Network
from pipeline.training.train_params import Train


def make_optimizer(network: Network, train: Train) -> torch.optim.AdamW:
    """Biases and the scales of norms do not decay."""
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
    """What the learning rates are multiplied by at one of so many steps."""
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
