"""GRUs on a CPU, where `nn.GRU` spends most of its time recording each step for autograd.

B batch, L length, H hidden width, G GRUs that run in step.
"""

from typing import Any

import torch
from torch import Tensor, nn


class _Steps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """The inputs' share of the gates (L G B 3H), and the state's maps (G 3H H, G 1 3H) -> L G B H"""
        width, across = weight.shape[-1], weight.mT.contiguous()
        gates, recalled = inputs.clone(memory_format=torch.contiguous_format), inputs.new_empty(inputs.shape)
        states = inputs.new_zeros(len(inputs) + 1, *inputs.shape[1:-1], width)
        parts = *gates.split(2 * width, -1), *gates.chunk(3, -1)[:2], recalled, *recalled.split(2 * width, -1)
        for h, after, switches, new, reset, keep, own, own_switches, own_new in zip(
            states[:-1], states[1:], *parts, strict=True
        ):
            torch.baddbmm(bias, h, across, out=own)
            switches.add_(own_switches).sigmoid_()
            torch.lerp(new.addcmul_(reset, own_new).tanh_(), h, keep, out=after)
        ctx.save_for_backward(weight, gates, recalled, states)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, gates, recalled, states = ctx.saved_tensors
        (reset, keep, new), own_new, before = gates.chunk(3, -1), recalled.chunk(3, -1)[2], states[:-1]
        by_new = (1 - keep) * (1 - new * new)
        by_own = by_new * reset
        # How each state changes with the three parts of `recalled`. The loop multiplies it by the state's gradient.
        slopes = torch.stack([by_own * own_new * (1 - reset), (before - new) * keep * (1 - keep), by_own], -2)
        of_states, of_recalled = torch.cat([torch.zeros_like(states[:1]), gradient]), slopes.flatten(-2)
        steps = zip(of_states[:-1], of_states[1:], of_states[1:, ..., None, :], slopes, of_recalled, keep, strict=True)
        for earlier, later, spread, slope, flat, kept in reversed(list(steps)):
            slope.mul_(spread)
            earlier.addcmul_(later, kept).baddbmm_(flat, weight)
        of_inputs = torch.cat([slopes[..., :2, :].flatten(-2), of_states[1:] * by_new], -1)
        return of_inputs, torch.einsum("lgbo,lgbh->goh", of_recalled, before), of_recalled.sum((0, 2))[:, None]


def in_step(grus: list[nn.RNNBase], xs: list[Tensor]) -> list[Tensor]:
    """What each GRU gives for its input."""
    weights = [list(gru.parameters()) for gru in grus]
    reads, recalls, read_biases, recall_biases = zip(*weights, strict=True)
    with torch.autocast("cpu", enabled=False):
        inputs = [nn.functional.linear(x.float(), *own) for x, *own in zip(xs, reads, read_biases, strict=True)]
        gates = torch.stack([own.transpose(0, 1) for own in inputs], 1)
        states = _Steps.apply(gates, torch.stack(recalls), torch.stack(recall_biases)[:, None])
    return list(states.permute(1, 2, 0, 3))
