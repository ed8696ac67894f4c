"""Layers that ignore padding, and give zeros where there is nothing to read.

B batch, L length, Q queries, K keys, D width.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import LENGTH_STEP, Stream

SMALL_START = 0.03


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Averages the rows that hold something: B L D, B L -> B D"""
    return (x * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)


def masked_max(x: Tensor, mask: Tensor) -> Tensor:
    """Takes each feature's maximum over the rows that hold something: B L D, B L -> B D"""
    return x.masked_fill(~mask[..., None], torch.finfo(x.dtype).min).max(-2).values * mask.any(-1, keepdim=True)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Takes the softmax over the last axis. A row with nothing to attend to is all zeros."""
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask


def mean_of_known(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum() / known.sum().clamp(min=1)


def take(x: Tensor, order: Tensor) -> Tensor:
    """Reorders each sample's rows: B L D, B L -> B L D"""
    starts = torch.arange(len(x), device=x.device)[:, None] * x.shape[1]
    return x.flatten(0, 1).index_select(0, (starts + order).flatten()).unflatten(0, order.shape)


def _filled_first(mask: Tensor) -> Tensor:
    return (~mask).to(torch.uint8).argsort(dim=1, stable=True)


def _rows(stream: Stream, order: Tensor) -> Stream:
    mask = stream.mask.gather(1, order)
    return Stream(take(stream.values, order) * mask[..., None], mask, stream.index.gather(1, order))


def close_gaps(stream: Stream) -> Stream:
    """Moves the rows that hold something to the front, in order, as recurrences and convolutions need."""
    return _rows(stream, _filled_first(stream.mask))


def filled_rows(mask: Tensor) -> Tensor:
    """Returns the positions (B L) of the rows that hold something, then of others. A CPU cuts the empty end off."""
    longest = mask.shape[1]
    if mask.is_cpu:  # a GPU would have to wait for the count
        longest = max(int(mask.sum(1).max()), 1)
    return _filled_first(mask)[:, : math.ceil(longest / LENGTH_STEP) * LENGTH_STEP]


def compacted(stream: Stream) -> Stream:
    """Closes the stream's gaps. A CPU also cuts the empty end off."""
    return _rows(stream, filled_rows(stream.mask))


def last_row(x: Tensor, mask: Tensor) -> Tensor:
    """Returns each sample's last row that holds something: B L D, B L -> B D"""
    last = (mask * torch.arange(mask.shape[1], device=mask.device)).argmax(1, keepdim=True)
    return take(x, last).squeeze(1) * mask.any(1, keepdim=True)


def with_positions(x: Tensor, positions: Tensor | None = None) -> Tensor:
    """Adds the sinusoidal code of the `positions` (B L), which are by default the rows' own."""
    length, width = x.shape[1:]
    rates = torch.exp(torch.arange(0, width, 2, device=x.device) * (-math.log(10_000) / width))
    angles = (torch.arange(length, device=x.device) if positions is None else positions)[..., None] * rates
    return x + torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)[..., :width]


@torch.no_grad()
def start_small(*weights: Tensor) -> None:
    """Shrinks weights, so that their first steps outweigh their random start. At zero, no gradient would pass."""
    for weight in weights:
        weight.mul_(SMALL_START)


def mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs))


class Visible(NamedTuple):
    """Which keys each query may read."""

    bias: Tensor  # B 1 Q K, added to the scores
    has_keys: Tensor  # B Q 1


def visible(mask: Tensor) -> Visible:
    """Prepares a mask of B K or B Q K for `Attention`."""
    mask = mask[:, None] if mask.ndim == 2 else mask
    has_keys = mask.any(-1, keepdim=True)
    return Visible(torch.where(mask | ~has_keys, 0, -torch.inf)[:, None], has_keys)


class Attention(nn.Module):
    """Multi-head attention that gives zeros for a sample without keys, where `nn.MultiheadAttention` gives NaN."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)  # the softmax would cancel a bias

    def forward(self, queries: Tensor, keys: Tensor, mask: Tensor | Visible) -> Tensor:
        """Lets the queries (B Q D) read the keys (B K D), under a mask of B K or B Q K. Returns B Q D."""
        bias, has_keys = mask if isinstance(mask, Visible) else visible(mask)
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (self.query(queries), self.key(keys), self.value(keys))
        )
        read = F.scaled_dot_product_attention(q, k, v, bias)
        return self.out(read.transpose(1, 2).flatten(2)) * has_keys


class SelfAttention(nn.Module):
    """LayerNorm(x + Attention(x))"""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention, self.dropout, self.norm = Attention(width, heads), nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.attention(x, x, mask)))


def recur(rnn: nn.RNNBase, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):  # rounding errors would add up along the sequence
        return rnn(x.float())[0]


def _two_grus_as_one(first: nn.RNNBase, second: nn.RNNBase, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    """Runs `first` on `x` and `second` on `y` by block-diagonal weights, since a CPU pays for each step's calls."""
    weights = []
    for own, other in zip(first.parameters(), second.parameters(), strict=True):
        join = torch.block_diag if own.ndim == 2 else lambda *halves: torch.cat(halves)
        weights.append(torch.cat([join(*gates) for gates in zip(own.chunk(3), other.chunk(3), strict=True)]))
    both = torch.cat([x, y], -1).float()
    start = both.new_zeros(1, len(x), 2 * first.hidden_size)
    with torch.autocast("cpu", enabled=False):
        states, _ = torch.gru(both, start, weights, True, 1, 0.0, first.training, False, True)
    return states.chunk(2, -1)


class Bidirectional(nn.Module):
    """A recurrence in both directions over rows without gaps. On a CPU this is much faster than packing."""

    def __init__(self, kind: type[nn.GRU] | type[nn.LSTM], inputs: int, hidden: int) -> None:
        super().__init__()
        self.ahead, self.back = (kind(inputs, hidden, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        mirror = (mask.sum(1, keepdim=True) - 1 - torch.arange(x.shape[1], device=x.device)).clamp(min=0)
        if x.is_cpu and isinstance(self.ahead, nn.GRU):
            ahead, back = _two_grus_as_one(self.ahead, self.back, x, take(x, mirror))
        else:
            ahead = recur(self.ahead, x)
            back = recur(self.back, take(x, mirror))
        return torch.cat([ahead, take(back, mirror)], -1) * mask[..., None]
