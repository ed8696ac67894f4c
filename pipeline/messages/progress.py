"""Progress with a time estimate, in a terminal and in a log."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

_shown = ContextVar("shown", default=True)


@contextmanager
def quiet(hide: bool = True) -> Iterator[None]:
    token = _shown.set(_shown.get() and not hide)
    try:
        yield
    finally:
        _shown.reset(token)


def progress(items: Iterable[T], label: str, total: int, unit: str, after_s: float = 0) -> Iterator[T]:
    """Yields the items under a progress bar. With `after_s`, it appears only if the work takes that long."""
    interval_s = 0.2 if sys.stderr.isatty() else 15
    hidden = total == 0 or not _shown.get()
    yield from tqdm(
        items,
        label,
        total,
        unit=unit,
        mininterval=interval_s,
        smoothing=0.05,
        delay=after_s,
        leave=not after_s,
        disable=hidden,
    )
