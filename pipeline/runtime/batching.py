"""Running an encoder quickly.

Batches run side by side on a few threads while the caller decodes the next ones. Every batch of one kind has the same
shape, filled up if need be, because kernels round by shape: so an item's result does not depend on its batch mates,
and a resumed or distributed run gives the same bytes.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import torch

from pipeline.messages.errors import ClipError, DeadpanError, warn
from pipeline.runtime.devices import (
    DTYPES,
    FULL_GPU_REMEDY,
    choose,
    is_gpu_full,
    reuse_freed_memory,
    streams,
    to_device,
)
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import UNTUNED

Item = TypeVar("Item")
Result = TypeVar("Result")

GPU_BATCH_FACTOR = 8


class Flush:
    """In place of an item: the batch that is being gathered runs now, and what has finished is handed out."""


class Engine:
    def __init__(self, runtime: Runtime) -> None:
        reuse_freed_memory()
        self.runtime = runtime
        self.device, self.precision = choose(runtime)
        self.streams = streams(runtime, self.device)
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
        """For an encoder that does not use the precision of the params."""
        self.precision = "fp32"

    def exact(self) -> "Engine":
        """Of fp32 on the CPU: where a model is rewritten before it is rounded."""
        return Engine(self.runtime.model_copy(update={"device": "cpu", "precision": "fp32"}))

    @property
    def is_cpu_bf16(self) -> bool:
        return self.device.type == "cpu" and self.dtype == torch.bfloat16

    def place(self, model: Any) -> Any:
        return model.eval().requires_grad_(False).to(self.device, self.dtype)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return to_device(torch.from_numpy(array), self.device)

    def inputs(self, named: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """What a library's processor returned, ready for a placed model."""
        moved = {name: to_device(tensor, self.device) for name, tensor in named.items()}
        return {name: x.to(self.dtype) if x.is_floating_point() else x for name, x in moved.items()}

    def pixels(self, images: Sequence[np.ndarray], mean: Sequence[float], std: Sequence[float]) -> torch.Tensor:
        """RGB bytes as a normalised, channels-last batch in fp32."""
        x = self.tensor(np.stack(images)).float().div_(255).sub_(torch.tensor(mean, device=self.device))
        return x.div_(torch.tensor(std, device=self.device)).permute(0, 3, 1, 2)

    def _full_size(self, on_cpu: int) -> int:
        if self.runtime.batch_size != "auto":
            return self.runtime.batch_size
        return on_cpu if self.device.type == "cpu" else on_cpu * GPU_BATCH_FACTOR

    def batch_size(self, on_cpu: int) -> int:
        return max(1, self._full_size(on_cpu) >> self._halvings)

    def _halve(self, halvings: int, size: int) -> None:
        """Of the batches that fail at one size, only the first halves it."""
        with self._halving:
            if self._halvings == halvings:
                self._halvings += 1
                warn(f"out of GPU memory: going on with batches of {size // 2}")

    def _infer(self, infer: Callable[[list[Item]], Sequence[Result]], items: list[Item], on_cpu: int) -> list[Result]:
        """In pieces of the size that fits now, which may be less than when the items were queued."""
        results: list[Result] = []
        while len(results) < len(items):
            halvings = self._halvings
            size = max(1, self._full_size(on_cpu) >> halvings)
            piece = items[len(results) : len(results) + size]
            filling = piece[-1:] * (size - len(piece))
            try:
                with torch.inference_mode():
                    results += list(infer(piece + filling))[: len(piece)]
            except RuntimeError as error:
                if not is_gpu_full(error):
                    raise
                if size == 1:
                    raise DeadpanError(f"one item does not fit in the GPU's memory. {FULL_GPU_REMEDY}") from error
                self._halve(halvings, size)
        return results

    def map(
        self,
        groups: Iterable[Iterable[Item | Flush]],
        infer: Callable[[list[Item]], Sequence[Result]],
        size: Callable[[Item], int],
        kind: Callable[[Item], Hashable] = lambda _: None,
    ) -> Iterator[list[Result] | ClipError]:
        """For each group (a clip, say), in order: its items' results, or the error met while producing its items.

        A batch holds consecutive items of one `kind`, across groups; `size` is its size on a CPU.
        """
        streams = self.streams
        threads = max(1, self.runtime.cores // streams)
        running: deque[tuple[list[int], Future[list[Result]]]] = deque()
        waiting: list[tuple[int, Item]] = []
        results: dict[int, list[Result]] = defaultdict(list)
        ended: deque[tuple[int, ClipError | None]] = deque()

        def submit() -> None:
            if waiting:
                numbers = [number for number, _ in waiting]
                items = [item for _, item in waiting]
                running.append((numbers, pool.submit(self._infer, infer, items, size(items[0]))))
                waiting.clear()

        def first_unfinished() -> float:
            if running:
                numbers, _ = running[0]
                return numbers[0]
            return waiting[0][0] if waiting else math.inf

        def finished(backlog: int) -> Iterator[list[Result] | ClipError]:
            while running and (len(running) > backlog or running[0][1].done()):
                numbers, future = running.popleft()
                for number, result in zip(numbers, future.result(), strict=True):
                    results[number].append(result)
            while ended and ended[0][0] < first_unfinished():
                number, error = ended.popleft()
                of_the_group = results.pop(number, [])
                yield error or of_the_group

        before = torch.get_num_threads()
        pool = ThreadPoolExecutor(streams, initializer=torch.set_num_threads, initargs=(threads,))
        try:
            for number, group in enumerate(groups):
                try:
                    for item in group:
                        if isinstance(item, Flush):
                            submit()
                            yield from finished(backlog=0)
                            continue
                        if waiting and kind(waiting[0][1]) != kind(item):
                            submit()
                        waiting.append((number, item))
                        if len(waiting) >= self.batch_size(size(item)):
                            submit()
                        yield from finished(backlog=2 * streams)
                    ended.append((number, None))
                except ClipError as error:
                    ended.append((number, error))
            submit()
            while running or ended:
                yield from finished(backlog=len(running) - 1)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)
