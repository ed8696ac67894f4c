"""The one executor of extraction: pools of workers around the device.

Worker processes prepare items, and finish them. Threads of this process run the batches that are gathered from the
prepared pieces, across items. With no workers, this thread prepares each item as its pieces are needed.
None of this decides a value: a piece's output depends only on the piece and on the shape of its batch.
"""

import getpass
import tempfile
import uuid
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from concurrent.futures import Executor as Pool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import sweep, temporary_folder

if TYPE_CHECKING:
    from pipeline.runtime.batching import Engine

ITEM_BYTES = 384 << 20  # an item with more in its pieces is never held whole, and is prepared piece by piece
HELD_BYTES = 512 << 20  # of all the items that wait for their batches to fill
HELD_ITEMS = 512
GROWTH_BYTES = 384 << 20  # for each thread that runs batches, before freed memory is returned
REMEMBERED = 20_000  # outputs, by their pieces' keys
WORKER_IDLE_S = 60  # before a worker ends; on a slow device it waits long for its next item
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",  # by default, a worker that imports PyTorch passes for leaking
}


@dataclass(frozen=True)
class OnDisk:
    """An array that a worker has left in a file, so that it reaches another process without being copied."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    nbytes: int


@dataclass(frozen=True)
class Piece:
    """One input of a model, such as a frame, a crop, a sound or a text."""

    content: Any  # None for a piece that only carries a note
    note: Any = None  # for the function that finishes the item
    key: Hashable = None  # pieces with the same key get the same output, which is computed once

    @property
    def value(self) -> Any:
        if isinstance(stored := self.content, OnDisk):
            return np.asarray(np.memmap(stored.path, stored.dtype, "c", stored.offset, stored.shape))
        return self.content

    @property
    def nbytes(self) -> int:
        return getattr(self.content, "nbytes", 0)


@dataclass(eq=False)
class Prepared:
    """All the pieces of an item. The file that a worker has left them in lasts as long as this object does."""

    pieces: list[Piece]


# An item, and the pieces that earlier steps kept of it -> its pieces. It may raise `ClipError`.
Prepare = Callable[[Any, Prepared | None], Iterable[Piece]]
Source = Iterable[Piece] | Prepared | ClipError


@dataclass(frozen=True)
class Steps:
    """What is computed for each item. `prepare` and `finish` must be picklable, unless they are `local`."""

    prepare: Prepare
    infer: Callable[[list[Any]], Sequence[Any]]  # the values of a batch of pieces -> an output for each
    finish: Callable[[Any, list[Any], list[Any]], Any]  # the item, its pieces' notes and their outputs -> its result
    batching: Callable[[Any], tuple[Hashable, int | None]]  # a value -> what a batch must share, and its size on a CPU
    engine: "Engine"
    local: bool = False  # they need the loaded model, and so run in this process
    keeps_pieces: bool = False  # each result comes with the item's pieces, unless those are too large
    fills_batches: bool = True  # see `Engine.run`


@dataclass(frozen=True)
class Finished:
    item: Any
    outcome: Any  # what `finish` returned, or the `ClipError` that `prepare` raised
    prepared: Prepared | None = None


def _prepare_into(path: Path, prepare: Prepare, item: Any, earlier: Prepared | None) -> list[Piece] | ClipError | None:
    """Runs in a worker, and leaves the arrays in a file. Returns None for an item that is too large for that."""
    pieces = []
    with path.open("wb") as file:
        try:
            for piece in prepare(item, earlier):
                if isinstance(array := piece.content, np.ndarray) and array.size:
                    if file.tell() > ITEM_BYTES:
                        return None
                    piece = replace(piece, content=OnDisk(path, file.tell(), array.shape, array.dtype, array.nbytes))
                    file.write(np.ascontiguousarray(array).data)
                pieces.append(piece)
        except ClipError as error:
            return error
    return pieces


@dataclass(eq=False)
class _Slot:
    """A piece on its way through the device."""

    piece: Piece | None  # None once it has its output
    output: Any = None


@dataclass(eq=False)
class _Job:
    """An item that waits for its pieces' outputs."""

    item: Any
    notes: list[Any] = field(default_factory=list)
    slots: list[_Slot] = field(default_factory=list)
    prepared: Prepared | None = None
    nbytes: int = 0

    @property
    def is_inferred(self) -> bool:
        return not any(slot.piece for slot in reversed(self.slots))


class _Batches:
    """Gathers pieces into batches of one kind, and runs them on the device's threads."""

    def __init__(self, steps: Steps, threads: Pool, backlog: int) -> None:
        self._steps = steps
        self._threads = threads
        self._backlog = backlog
        self._gathering: dict[Hashable, tuple[int | None, list[_Slot]]] = {}
        self._running: deque[Future[None]] = deque()
        self._by_key: OrderedDict[Hashable, _Slot] = OrderedDict()

    def _run(self, slots: list[_Slot], on_cpu: int | None) -> None:
        values = [slot.piece.value for slot in slots if slot.piece]
        outputs = self._steps.engine.run(self._steps.infer, values, on_cpu, self._steps.fills_batches)
        for slot, output in zip(slots, outputs, strict=True):
            slot.output = output
            slot.piece = None

    def _start(self, kind: Hashable) -> None:
        on_cpu, slots = self._gathering.pop(kind)
        self._running.append(self._threads.submit(self._run, slots, on_cpu))
        while self._running and (len(self._running) > self._backlog or self._running[0].done()):
            self._running.popleft().result()

    def add(self, piece: Piece) -> _Slot:
        if piece.content is None:
            return _Slot(None)
        if piece.key in self._by_key:
            self._by_key.move_to_end(piece.key)
            return self._by_key[piece.key]
        slot = _Slot(piece)
        if piece.key is not None:
            self._by_key[piece.key] = slot
            if len(self._by_key) > REMEMBERED:
                self._by_key.popitem(last=False)
        kind, on_cpu = self._steps.batching(piece.content)
        _, slots = self._gathering.setdefault(kind, (on_cpu, []))
        slots.append(slot)
        if len(slots) >= self._steps.engine.batch_size(on_cpu):
            self._start(kind)
        return slot

    def complete(self, job: _Job) -> None:
        """Waits for a job's outputs. The batches that it is in are run now, even if they are not full."""
        wanted = set(job.slots)
        for kind in [kind for kind, (_, slots) in self._gathering.items() if not wanted.isdisjoint(slots)]:
            self._start(kind)
        while not job.is_inferred:
            self._running.popleft().result()

    def start_all(self) -> None:
        for kind in list(self._gathering):
            self._start(kind)


@dataclass(frozen=True)
class Executor:
    """Runs any number of `Steps`, one after another or feeding each other, on the same workers and threads."""

    threads: Pool  # that run the batches
    streams: int  # how many of those there are
    finisher: Pool  # finishes items where no worker does
    workers: Pool | None
    worker_count: int
    folder: Path | None  # for the files of prepared items

    def _prepared(self, steps: Steps, items: Iterable[tuple[Any, Prepared | None]]) -> Iterator[tuple[Any, Source]]:
        if not self.workers or not self.folder or steps.local:
            yield from ((item, steps.prepare(item, earlier)) for item, earlier in items)
            return
        pending: dict[Future[Any], tuple[Any, Prepared | None, Prepared]] = {}

        def collect(at_most: int) -> Iterator[tuple[Any, Source]]:
            while len(pending) > at_most:
                done, _ = wait(pending, return_when=FIRST_COMPLETED)
                for future in [future for future in pending if future in done]:
                    item, earlier, prepared = pending.pop(future)
                    if isinstance(found := future.result(), list):
                        prepared.pieces = found
                        yield item, prepared
                    else:
                        yield item, found or steps.prepare(item, earlier)

        for item, earlier in items:
            path = self.folder / uuid.uuid4().hex
            prepared = Prepared([])
            weakref.finalize(prepared, path.unlink, missing_ok=True)
            pending[self.workers.submit(_prepare_into, path, steps.prepare, item, earlier)] = item, earlier, prepared
            yield from collect(2 * self.worker_count)
        yield from collect(0)

    @staticmethod
    def _queued(steps: Steps, batches: _Batches, item: Any, source: Iterable[Piece] | Prepared) -> _Job:
        is_whole = isinstance(source, Prepared)
        job = _Job(item, prepared=source if isinstance(source, Prepared) else Prepared([]))
        for piece in source.pieces if isinstance(source, Prepared) else source:
            job.notes.append(piece.note)
            job.slots.append(batches.add(piece))
            job.nbytes += piece.nbytes
            if job.prepared and not is_whole:
                job.prepared.pieces.append(piece)
                if not steps.keeps_pieces or job.nbytes > ITEM_BYTES:
                    job.prepared = None
        return job

    def map(self, steps: Steps, items: Iterable[tuple[Any, Prepared | None]]) -> Iterator[Finished]:
        """Yields each item's outcome, in the order in which they are ready."""
        from pipeline.runtime.devices import HeapWatch  # which imports PyTorch

        heap = HeapWatch(self.streams * GROWTH_BYTES)
        batches = _Batches(steps, self.threads, backlog=2 * self.streams)
        finisher = self.finisher if steps.local else self.workers or self.finisher
        waiting: list[_Job] = []
        finishing: deque[tuple[Any, Prepared | None, Future[Any]]] = deque()

        def advance(backlog: int) -> Iterator[Finished]:
            for job in [job for job in waiting if job.is_inferred]:
                waiting.remove(job)
                result = finisher.submit(steps.finish, job.item, job.notes, [slot.output for slot in job.slots])
                finishing.append((job.item, job.prepared if steps.keeps_pieces else None, result))
            while finishing and (len(finishing) > backlog or finishing[0][2].done()):
                item, prepared, result = finishing.popleft()
                yield Finished(item, result.result(), prepared)

        backlog = 2 * max(1, self.worker_count)
        for item, source in self._prepared(steps, items):
            if isinstance(source, ClipError):
                yield Finished(item, source)
                continue
            try:
                waiting.append(self._queued(steps, batches, item, source))
            except ClipError as error:
                yield Finished(item, error.with_traceback(None))  # which would keep the decoded pieces
            if len(waiting) > HELD_ITEMS or sum(job.nbytes for job in waiting[:-1]) > HELD_BYTES:
                batches.complete(waiting[0])
            heap.check()
            yield from advance(backlog)
        batches.start_all()
        while waiting:
            batches.complete(waiting[0])
            yield from advance(backlog)
        yield from advance(0)


@contextmanager
def executor_for(runtime: Runtime, with_workers: bool) -> Iterator[Executor]:
    """Starts the device's threads, and `with_workers` also the processes, unless there is only one core."""
    import torch

    from pipeline.runtime.devices import choose, return_freed_memory, streams

    count = streams(runtime, choose(runtime)[0])
    worker_count = runtime.side_by_side if runtime.side_by_side > 1 and with_workers else 0
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        workers = folder = None
        if worker_count:
            from loky import get_reusable_executor

            stack.callback(return_freed_memory)  # the next executor's threads may get other heaps than these
            parent = Path(tempfile.gettempdir(), f"deadpan-{getpass.getuser()}")
            sweep(parent)
            folder = stack.enter_context(temporary_folder(parent / "pieces"))
            workers = get_reusable_executor(worker_count, timeout=WORKER_IDLE_S, env=WORKER_ENVIRONMENT)
            stack.push(lambda failure, *_: failure and workers.shutdown(kill_workers=True))
        # A batch has one thread on any machine, since the number of threads can change how a sum is rounded.
        threads = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
        finisher = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
        for pool in (threads, finisher):
            stack.callback(pool.shutdown, cancel_futures=True)
        try:
            yield Executor(threads, count, finisher, workers, worker_count, folder)
        except BrokenExecutor as error:
            raise DeadpanError(
                "a worker process was killed, most likely for lack of memory. "
                "Lower runtime.workers, and run again; finished work is kept."
            ) from error
