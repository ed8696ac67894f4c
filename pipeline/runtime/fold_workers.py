"""The processes that train folds side by side on this machine."""

import gc
import multiprocessing
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, contextmanager
from multiprocessing import forkserver
from typing import TypeVar

import psutil

from pipeline.provenance.costs import peak_bytes, worker_peaks

Job = TypeVar("Job")

# What a fold imports. PyTorch's optimisers import its compiler, and DVCLive imports DVC.
LIBRARIES = ["torch", "torch._dynamo", "dvclive", "dvc.repo", "dvc.scm", "pyarrow.parquet", "pydantic.main"]
LONGEST_TEMP_PATH = 70  # the fork server's socket lies there, and a socket's path has at most 108 bytes
IDLE_S = 60  # before a worker ends, as it must if the run was killed
BYTES_PER_CORE = 1800 << 20  # that folds may take while there are more of them than cores


def start_fork_server() -> bool:
    """Has a process import the libraries in the background, once for all workers. Says whether that can be done."""
    if sys.platform != "linux" or len(tempfile.gettempdir().encode()) > LONGEST_TEMP_PATH:
        return False
    forkserver.set_forkserver_preload(LIBRARIES)
    forkserver.ensure_running()
    return True


@contextmanager
def _pool(count: int, forked: bool) -> Iterator[Executor]:
    """Yields workers. Those that are not forked take seconds to start, and so are kept for the next call."""
    from loky import ProcessPoolExecutor, get_reusable_executor

    # A worker whose memory has grown is replaced between two folds, which loses nothing.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    # A garbage collection would copy the pages that forked workers share, unless they are frozen.
    settings = {"max_workers": count, "timeout": IDLE_S, "initializer": gc.freeze}
    if forked:
        pool = ProcessPoolExecutor(context=multiprocessing.get_context("forkserver"), **settings)
    else:
        pool = get_reusable_executor(**settings)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    if forked:
        pool.shutdown()


def _measured(work: Callable[[Job], None], job: Job) -> int:
    work(job)
    return peak_bytes()


def _have_room(extra: int, count: int, peak: int) -> bool:
    return (count + extra) * peak <= count * BYTES_PER_CORE and 2 * extra * peak <= psutil.virtual_memory().available


def side_by_side(
    work: Callable[[Job], None], jobs: Sequence[Job], count: int, on_cpu: bool, share_cores: bool
) -> Iterator[None]:
    """Does so many jobs at once, and yields as each one ends.

    Workers are forked only `on_cpu`: once any library has asked CUDA a question, no fork of that process can use it.

    With `share_cores`, the last few jobs join the running ones, if the finished ones took little memory. Five folds
    on two cores then take the time of two and a half, and not of three.
    """
    if count == 1:
        yield from map(work, jobs)
        return
    forked = on_cpu and start_fork_server()
    waiting = deque(jobs)
    running: set[Future[int]] = set()
    peak = 0
    with ExitStack() as stack:
        pool = stack.enter_context(_pool(min(count, len(jobs)), forked))
        while waiting or running:
            while waiting and len(running) < count:
                running.add(pool.submit(_measured, work, waiting.popleft()))
            if forked and share_cores and peak and 0 < len(waiting) < count and _have_room(len(waiting), count, peak):
                extra = stack.enter_context(_pool(len(waiting), forked))
                running |= {extra.submit(_measured, work, job) for job in waiting}
                waiting.clear()
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                worker_peaks.append(future.result())
                peak = max(peak, worker_peaks[-1])
                yield None
