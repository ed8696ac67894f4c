"""The interface between a model and the trainer."""

from dataclasses import dataclass, field

import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Batch, Targets


@dataclass(frozen=True, kw_only=True)
class Dims:
    widths: dict[str, int]  # of each modality's features
    outputs: int  # classes, or 1 for regression
    layers: int
    humour_width: int = 0  # of HKT's humour features, where the data has them


@dataclass(frozen=True)
class Output:
    logits: Tensor  # B outputs
    embedding: Tensor  # B any; what the classifier reads
    analysis: dict[str, Tensor] = field(default_factory=dict)  # B ..., the same shape in every batch; stored
    internals: dict[str, Tensor] = field(default_factory=dict)  # for the loss and for `explain`


def task_loss(logits: Tensor, targets: Targets) -> Tensor:
    logits = logits.float()
    label = targets.label
    reduction = "mean" if targets.sample_weights is None else "none"
    if label.ndim == 2:
        loss = F.binary_cross_entropy_with_logits(logits, label, pos_weight=targets.class_weights, reduction=reduction)
    elif label.is_floating_point():
        loss = F.l1_loss(logits.squeeze(-1), label, reduction=reduction)
    else:
        loss = F.cross_entropy(logits, label, targets.class_weights, reduction=reduction)
    if targets.sample_weights is None:
        return loss
    return (loss.reshape(len(label), -1).mean(1) * targets.sample_weights).mean()


class Model(nn.Module):
    """The base of every `Net`, which is built from its config, its `Dims` and any backbone that it needs."""

    warmup_epochs = 0  # early stopping starts after these
    restarts_schedule = False  # whether the learning rate's schedule also begins anew after them

    def start_epoch(self, epoch: int) -> None:
        """Called before each epoch of training, counted from 0."""

    def forward(self, batch: Batch) -> Output:
        raise NotImplementedError

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        """Returns the loss to minimise, which is by default the task's. `epoch` counts from 0."""
        return task_loss(output.logits, targets)

    def watched(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        """Returns numbers about a training batch. Their means over each epoch are kept beside the losses."""
        return {}

    def own_learning_rates(self) -> list[tuple[nn.Module, float]]:
        """Returns the modules that do not learn at the trainer's rate, each with its own."""
        return []
