"""Running jobs on a Dask cluster. Nothing imports Dask unless `runtime.scheduler` is set."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pipeline.messages.errors import DeadpanError, warn
from pipeline.provenance.code import Code, code_of
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json

Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 20
_one_job_at_a_time = threading.Lock()  # PyTorch's random state and thread count belong to the whole process


def _on_worker(work: Callable[[Job], Result], job: Job, shared: Path, codes: Sequence[Code]) -> Result:
    if not shared.is_dir():
        raise DeadpanError(f"a Dask worker cannot see {shared}. Mount the project at the same path on every machine.")
    if any(code_of(*code.roots, leaving_out=code.leaving_out).version != code.version for code in codes):
        raise DeadpanError(
            "a Dask worker runs other code than this run does. "
            "Restart the workers from this project's folder, with `python -m dask worker`."
        )
    with _one_job_at_a_time:
        return work(job)


def on_cluster(
    address: str, work: Callable[[Job], Result], jobs: Sequence[Job], shared: Path, codes: Sequence[Code] = ()
) -> Iterator[Result]:
    """Yields the jobs' results as they come. The workers must see the folder `shared`, and have the same `codes`."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise DeadpanError("runtime.scheduler is set, and Dask is absent. Run `pip install distributed`.") from error
    from pipeline.runtime.worker_memory import keep_workers_running

    shared.mkdir(parents=True, exist_ok=True)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DeadpanError(
            f"no Dask scheduler answers at {address} ({error}). Start one, or set runtime.scheduler to null."
        ) from error
    with client:
        keep_workers_running(client)
        if not client.nthreads():
            warn(f"the scheduler at {address} has no workers yet; waiting for them")
        futures = [
            client.submit(_on_worker, work, job, shared, codes, key=f"deadpan-{uuid.uuid4().hex}") for job in jobs
        ]
        try:
            for future in as_completed(futures, loop=client.loop):
                result = future.result()
                future.release()  # or the scheduler would compute it again when its worker ends
                yield result
        except KilledWorker as error:
            raise DeadpanError(
                "one job ended several Dask workers, most likely by memory or time. "
                "Raise their --memory-limit or --lifetime, and run again; finished work is kept."
            ) from error


def _numerics_here(runtime: Runtime) -> Json:
    from pipeline.runtime.devices import numerics

    return numerics(runtime)


def numerics_for(runtime: Runtime, shared: Path) -> Json:
    """Returns the device, precision and batch size of the machine that will do the work: a Dask worker, or this one."""
    if not runtime.scheduler:
        return _numerics_here(runtime)
    (found,) = on_cluster(runtime.scheduler, _numerics_here, [runtime], shared)
    return found
