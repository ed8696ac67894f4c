"""One linear layer on the line's mean vector in each modality, under an L2 penalty. It reads no context.

Unlike the probes among the baselines, it leaves checkpoints, so it can be packed and asked about new lines.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Targets
from models.common.layers import masked_mean
from models.linear import Config


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.penalty = config.penalty
        self.temperature = config.temperature if dims.outputs > 1 else 1
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(sum(dims.widths.values()), dims.outputs)
        with torch.no_grad():  # what training leaves of a random start is only noise
            self.classifier.weight.mul_(1e-3)

    def forward(self, batch: Batch) -> Output:
        means = torch.cat([masked_mean(stream.values, stream.mask) for stream in batch.views["utterance"].values()], -1)
        logits = self.classifier(self.dropout(means))
        return Output(logits if self.training else logits / self.temperature, means)

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        return task_loss(output.logits, targets) + self.penalty * self.classifier.weight.square().sum()
