"""A real scheduler and two worker processes on 127.0.0.1."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from distributed import Client, get_task_stream

from pipeline.messages.errors import DeadpanError
from pipeline.provenance.code import code_of
from pipeline.runtime.cluster import on_cluster
from pipeline.studies.study import study
from tests.support import ROOT, Project, table_rows


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


@pytest.fixture
def dask(tmp_path):
    processes, file = [], tmp_path / "scheduler.json"

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(file)]
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}))
        return processes[-1]

    try:
        start("scheduler", "--port", "0")
        workers = {name: start("worker", "--no-nanny", "--nthreads", "1", "--name", name) for name in ("a", "b")}
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        with Client(json.loads(file.read_text())["address"], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, workers, lambda name: start("worker", "--no-nanny", "--nthreads", "1", "--name", name)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_the_pipeline_on_dask_gives_the_bytes_of_a_local_run_and_checks_its_workers(dask, project, tiny, tmp_path):
    client, _, _ = dask
    rows, settings = table_rows(8), {"models": ["lmf"], "split.folds": 2}
    project.with_table(rows, clips=True).set(settings).build()
    remote = Project(tmp_path / "remote", tiny).with_table(rows, clips=True).set(settings)
    with get_task_stream(client) as tasks:
        remote.set({"runtime.scheduler": client.scheduler.address}).build()
    assert len(tasks.data) >= 5 and len({task["worker"] for task in tasks.data}) == 2
    assert remote.store().fingerprint == project.store().fingerprint
    assert remote.report("predictions.csv") == project.report("predictions.csv")
    edited = replace(code_of("pipeline.extraction.text"), files={"pipeline/extraction/text.py": "0" * 32})
    with pytest.raises(DeadpanError, match="runs other code"):
        list(on_cluster(client.scheduler.address, print, [1], tmp_path, [edited]))
    client.run(os.chdir, tmp_path / "remote")  # so that a relative path is another folder for the workers
    with pytest.raises(DeadpanError, match="cannot see"):
        list(on_cluster(client.scheduler.address, print, [1], Path("not shared")))


@pytest.mark.slow
def test_losing_a_worker_changes_no_feature_and_no_prediction(dask, built, tiny, tmp_path):
    client, workers, _ = dask
    remote = Project(tmp_path / "remote", tiny).with_demo().set({"runtime.scheduler": client.scheduler.address})
    address = next(a for a, worker in client.scheduler_info()["workers"].items() if worker["name"] == "a")
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(remote.build)
        wait_for(lambda: run.done() or (remote.entries("audio") and client.processing()[address]))
        assert not run.done(), run.exception()
        workers["a"].kill()
        run.result(timeout=300)
    assert len(client.nthreads()) == 1
    assert remote.store().fingerprint == built.store().fingerprint
    assert remote.report("predictions.csv") == built.report("predictions.csv")


@pytest.mark.slow
def test_a_study_finishes_when_all_workers_are_killed_and_replaced(dask, project):
    client, workers, start_worker = dask
    project.with_table(table_rows(20)).set({"models": ["lmf"], "train.seeds": [0, 1, 2]}).run()
    (project.folder / "mine.yaml").write_text("title: Mine\nvariants:\n  brief: {train.epochs: 1}\n")
    project.set({"runtime.scheduler": client.scheduler.address})
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(study, "mine.yaml", [])
        wait_for(lambda: run.done() or project.entries("folds"))
        for worker in workers.values():
            worker.kill()
        wait_for(lambda: not client.nthreads())
        assert not run.done() and len(project.entries("folds")) < 30
        start_worker("c")
        run.result(timeout=300)
    assert len(project.entries("folds")) == 30 and "| LMF | brief |" in project.report("studies/mine.md")
