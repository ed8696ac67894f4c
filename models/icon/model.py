"""ICON, from "ICON: Interactive Conversational Memory Network for Multimodal Emotion Detection": one recurrence follows
the speaker's earlier turns and one the other party's, a third joins them into a memory, and the utterance reads that
memory several times. Written from the structure of the authors' code (declare-lab/conv-emotion).

B batch, J context turns, D width.

Departures: a turn is the mean of each modality's cached features, side by side; the history is the last
`text.context_turns` turns; everyone but the speaker counts as the other party, and so does an unknown speaker; every
recurrence skips the turns that a dialogue lacks. Speakers are compared within one dialogue only, and no name is read.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch, Streams
from models.common.layers import masked_mean, masked_softmax
from models.icon import Config


def turn_vectors(context: Streams, turns: int) -> tuple[Tensor, Tensor]:
    """Returns a vector for each turn (B J D), the oldest first, and which turns there are (B J)."""
    means = []
    present = []
    for stream in context.values():
        turns_back = torch.arange(turns, 0, -1, device=stream.index.device)
        rows = stream.mask[:, None] & (stream.index[:, None] == turns_back[:, None])
        shares = rows / rows.sum(-1, keepdim=True).clamp(min=1)
        means.append(shares @ stream.values)
        present.append(rows.any(-1))
    return torch.cat(means, -1), torch.stack(present).any(0)


def same_speaker(speakers: Tensor) -> Tensor:
    """Returns whether each turn (B J, the oldest first) is by the utterance's speaker."""
    speaker = speakers[:, :1]
    return ((speakers[:, 1:] == speaker) & (speaker >= 0)).flip(1)


class MaskedGRU(nn.Module):
    """A GRU that keeps its state, and gives zeros, where the mask is false."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(inputs, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        states = [x.new_zeros(len(x), self.cell.hidden_size)]
        for turn in range(x.shape[1]):
            updated = self.cell(x[:, turn], states[-1])
            states.append(torch.where(mask[:, turn, None], updated, states[-1]))
        return torch.stack(states, 1)[:, 1:] * mask[..., None]


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        inputs = sum(dims.widths.values())
        self.hops = config.hops
        self.query = nn.Linear(inputs, config.width)
        self.speaker_history = MaskedGRU(inputs, config.width)
        self.other_history = MaskedGRU(inputs, config.width)
        self.global_history = MaskedGRU(config.width, config.width)
        self.update_memory = MaskedGRU(config.width, config.width) if config.hops > 1 else nn.Identity()
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(config.width, dims.outputs)

    def forward(self, batch: Batch) -> Output:
        means = [masked_mean(stream.values, stream.mask) for stream in batch.views["utterance"].values()]
        query = self.query(torch.cat(means, -1)).tanh()

        by_speaker = same_speaker(batch.speakers)
        turns, present = turn_vectors(batch.views["context"], by_speaker.shape[1])
        speaker_states = self.speaker_history(turns, present & by_speaker)
        other_states = self.other_history(turns, present & ~by_speaker)
        memory = self.global_history(self.dropout(speaker_states + other_states).tanh(), present)

        for hop in range(self.hops):
            if hop > 0:
                memory = self.update_memory(memory, present)
            scores = (memory * query[:, None]).sum(-1).tanh()
            attention = self.dropout(masked_softmax(scores, present))
            query = (query + (attention[..., None] * memory).sum(1)).tanh()
        return Output(self.classifier(query), query)
