"""Timing two ways to do one job, on a machine whose speed drifts.

The ways take turns, so a slow minute hits both. Disturbance only ever adds time, so each way's best round counts.
"""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

Reading = TypeVar("Reading")


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turns(ways: Sequence[Callable[[], Reading]], rounds: int) -> list[list[Reading]]:
    """Returns each way's reading in each round. Every other round runs in the reverse order."""
    readings: list[list[Reading]] = [[] for _ in ways]
    order = list(range(len(ways)))
    for _ in range(rounds):
        for number in order:
            readings[number].append(ways[number]())
        order.reverse()
    return readings


def ratio(slow: Sequence[float], fast: Sequence[float]) -> str:
    """Formats the ratio of the best rounds, and the range of the ratios within a round."""
    best = f"{min(slow) / min(fast):.2f}"
    each = [a / b for a, b in zip(slow, fast, strict=True)]
    return (
        f"{best} ({min(each):.2f} to {max(each):.2f} in {len(each)} rounds)" if len(each) > 1 else f"{best} (1 round)"
    )
