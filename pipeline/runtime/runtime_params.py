"""The `runtime` section of `params.yaml`."""

import os
from typing import Literal

from pydantic import Field, PositiveInt

from pipeline.config.section import Section


class Runtime(Section):
    section = "runtime"

    device: str = Field(pattern=r"^(auto|cpu|mps|cuda|cuda:\d+)$")
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    workers: Literal["auto"] | PositiveInt
    batch_size: Literal["auto"] | PositiveInt
    scheduler: str | None
    tuned: bool = True

    def share_cores(self) -> tuple[int, int]:
        """How many jobs run side by side, and on how many threads each: small jobs scale better that way."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, 4) if self.workers == "auto" else self.workers
        return jobs, max(1, cores // jobs)
