"""The `runtime` section of `params.yaml`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import Field, PositiveInt, PrivateAttr

from pipeline.config.section import Section

MOST_WORKERS = 32  # under `workers: auto`, which bounds the memory on the largest machines


def _thread_limit() -> int | None:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(asked) if asked.isdecimal() else None


@contextmanager
def keeping_thread_limit() -> Iterator[None]:
    """Undoes that importing Ultralytics sets an unset OMP_NUM_THREADS to 1, which would pass for the user's limit."""
    asked = os.environ.get("OMP_NUM_THREADS")
    try:
        yield
    finally:
        if not asked:
            os.environ.pop("OMP_NUM_THREADS", None)


class Runtime(Section):
    section = "runtime"

    device: str = Field(pattern=r"^(auto|cpu|mps|cuda|cuda:\d+)$")
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"]
    workers: Literal["auto"] | PositiveInt
    batch_size: Literal["auto"] | PositiveInt
    scheduler: str | None
    tuned: bool
    tensorboard: bool
    # Read where the run begins, since joblib and Dask set that variable anew for their own processes.
    _limit: int | None = PrivateAttr(default_factory=_thread_limit)
    _auto_precision: str | None = PrivateAttr(default=None)

    @property
    def auto_precision(self) -> str | None:
        """What `precision: auto` must mean, where that is not left to the machine."""
        return self._auto_precision

    def with_auto_as(self, precision: str | None) -> "Runtime":
        pinned = self.model_copy()
        pinned._auto_precision = precision
        return pinned

    @property
    def cores(self) -> int:
        """The cores that may be used, within the process's affinity, a container's quota and OMP_NUM_THREADS."""
        from joblib import cpu_count

        return min(cpu_count(), self._limit) if self._limit else cpu_count()

    @property
    def without_int8(self) -> "Runtime":
        """The same settings for training, speech and detection, which have no int8 path."""
        return self.model_copy(update={"precision": "auto"}) if self.precision == "int8" else self

    @property
    def side_by_side(self) -> int:
        """How many batches, clips or folds are worked on at once."""
        return min(self.cores, MOST_WORKERS) if self.workers == "auto" else self.workers
