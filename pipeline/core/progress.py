"""Progress with a time estimate, in a terminal and in a log."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int, unit: str) -> Iterator[T]:
    interval_s = 0.2 if sys.stderr.isatty() else 15
    yield from tqdm(items, label, total, unit=unit, mininterval=interval_s, smoothing=0.05, disable=total == 0)
