"""The documented Dask commands, on a machine whose memory divided by its cores is less than a job holds."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
from dask.system import CPU_COUNT
from distributed import Client

from pipeline.runtime.cluster import on_cluster
from tests.support import ROOT

DEFAULT_LIMIT = 400_000_000
HELD = []


def hold(size):
    """As a loaded encoder does. It returns once the worker has measured itself a few times."""
    HELD.append(b"x" * size)
    time.sleep(0.5)
    return os.getpid()


@pytest.fixture
def address(tmp_path):
    """Dask takes the limit of resident memory, which Linux does not enforce, for the machine's memory."""
    file = tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    small_machine = partial(resource.setrlimit, resource.RLIMIT_RSS, (DEFAULT_LIMIT * CPU_COUNT,) * 2)
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *shared],
            cwd=ROOT,
            start_new_session=True,
            preexec_fn=small_machine,
        )
        for command in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1"])
    ]
    try:
        with Client(scheduler_file=str(file), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(1, timeout=120)
            (worker,) = client.scheduler_info()["workers"].values()
            assert worker["memory_limit"] == pytest.approx(DEFAULT_LIMIT)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_a_worker_over_its_default_limit_neither_pauses_nor_restarts(address, tmp_path):
    workers = []
    jobs = on_cluster(address, hold, [DEFAULT_LIMIT // 2] * 3, tmp_path)
    run = threading.Thread(target=lambda: workers.extend(jobs), daemon=True)
    run.start()
    run.join(120)
    assert len(workers) == 3 and len(set(workers)) == 1
