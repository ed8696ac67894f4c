"""What an encoder is given to run on: the device and the precision, and the sizes of its batches."""

from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np
import torch

from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.devices import (
    DTYPES,
    FULL_GPU_REMEDY,
    batch_size,
    choose,
    is_gpu_full,
    reuse_freed_memory,
    to_device,
)
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import UNTUNED


class Engine:
    def __init__(self, runtime: Runtime) -> None:
        reuse_freed_memory()
        self.runtime = runtime
        self.device, self.precision = choose(runtime)
        self.untuned = False  # a tuned path exists, and is not used
        self.quantised = False  # its larger products are in int8
        self._halvings = 0  # of the batch size, since the GPU was full
        self._halving = Lock()

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def description(self) -> str:
        where = f"{self.precision} on {self.device.type}"
        if self.quantised:
            where = f"int8 and {where}"
        return where + UNTUNED if self.untuned else where

    def keep_fp32(self) -> None:
        """Declares that the encoder computes in fp32, whatever precision the params ask for."""
        self.precision = "fp32"

    def exact(self) -> "Engine":
        """Returns an engine for fp32 on the CPU, where a model is rewritten before it is rounded."""
        return Engine(self.runtime.model_copy(update={"device": "cpu", "precision": "fp32"}))

    @property
    def is_cpu_bf16(self) -> bool:
        return self.device.type == "cpu" and self.dtype == torch.bfloat16

    def place(self, model: Any) -> Any:
        return model.eval().requires_grad_(False).to(self.device, self.dtype)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return to_device(torch.from_numpy(array), self.device)

    def inputs(self, named: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Moves what a library's processor returned to the device and the precision of a placed model."""
        moved = {name: to_device(tensor, self.device) for name, tensor in named.items()}
        return {name: x.to(self.dtype) if x.is_floating_point() else x for name, x in moved.items()}

    def batch_size(self, on_cpu: int | None) -> int:
        """Returns the size of a batch that has `on_cpu` items on a CPU. None is for items that cannot be batched."""
        return max(1, batch_size(self.runtime, self.device.type, on_cpu) >> self._halvings) if on_cpu else 1

    def _halve(self, halvings: int, size: int) -> None:
        """Halves the batch size. Of the batches that fail at one size, only the first does."""
        with self._halving:
            if self._halvings == halvings:
                self._halvings += 1
                warn(f"out of GPU memory: going on with batches of {size // 2}")

    def run(
        self, infer: Callable[[list[Any]], Sequence[Any]], items: list[Any], on_cpu: int | None, fill: bool = True
    ) -> list[Any]:
        """Returns `infer`'s output for each item, in batches of the size that fits the device now.

        With `fill`, a short batch is filled up with its last item. Kernels round by shape, so an item's output then
        does not depend on how many others there are, and a resumed or distributed run gives the same bytes.
        """
        outputs: list[Any] = []
        while len(outputs) < len(items):
            halvings = self._halvings
            size = self.batch_size(on_cpu)
            batch = items[len(outputs) : len(outputs) + size]
            filling = batch[-1:] * (size - len(batch)) if fill else []
            try:
                with torch.inference_mode():
                    outputs += list(infer(batch + filling))[: len(batch)]
            except RuntimeError as error:
                if not is_gpu_full(error):
                    raise
                if size == 1:
                    raise DeadpanError(f"one item does not fit in the GPU's memory. {FULL_GPU_REMEDY}") from error
                self._halve(halvings, size)
        return outputs
