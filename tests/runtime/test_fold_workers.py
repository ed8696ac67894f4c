"""The processes that train folds side by side."""

import os
import tempfile
import time
from concurrent.futures import BrokenExecutor
from functools import partial

import psutil
import pytest

from pipeline.messages.errors import DeadpanError
from pipeline.runtime import fold_workers
from pipeline.runtime.fold_workers import side_by_side


def note_worker(folder, job):
    (folder / str(job)).write_text(str(os.getpid()))
    while not (folder / str(job ^ 1)).exists() and job < 4:  # so that no worker takes the first two alone
        time.sleep(0.01)


def workers_of(folder, jobs, count, share_cores, on_cpu=True):
    assert len(list(side_by_side(partial(note_worker, folder), range(jobs), count, on_cpu, share_cores))) == jobs
    return {int((folder / str(job)).read_text()) for job in range(jobs)}


@pytest.mark.parametrize(("share_cores", "bytes_per_core", "workers"), [(1, 1 << 40, 3), (0, 1 << 40, 2), (1, 1, 2)])
def test_the_last_fold_joins_the_others_if_it_may_and_fits(share_cores, bytes_per_core, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(fold_workers, "BYTES_PER_CORE", bytes_per_core)
    monkeypatch.setattr(fold_workers, "worker_peaks", peaks := [])
    found = workers_of(tmp_path, 5, 2, share_cores)
    assert len(found) == workers and not any(map(psutil.pid_exists, found))
    assert len(peaks) == 5 and min(peaks) > 1 << 20


def test_a_temporary_folder_too_deep_for_a_socket_does_no_harm(tmp_path, monkeypatch):
    (deep := tmp_path / ("deep" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    assert not fold_workers.start_fork_server()
    assert len(workers_of(tmp_path, 2, 2, False)) == 2


def test_a_gpus_workers_are_not_forked_and_serve_the_next_call_too(tmp_path, monkeypatch):
    monkeypatch.setattr(fold_workers, "start_fork_server", None)
    for folder in "first", "second":
        (tmp_path / folder).mkdir()
    first = workers_of(tmp_path / "first", 5, 2, True, on_cpu=False)
    assert len(first) == 2 and workers_of(tmp_path / "second", 2, 2, True, on_cpu=False) == first


def refuse(job):
    if job:
        raise DeadpanError("fold 1 diverged")
    time.sleep(600)


def test_one_folds_error_stops_the_others():
    with pytest.raises(DeadpanError, match="fold 1 diverged"):
        list(side_by_side(refuse, [0, 1], 2, True, False))


def test_a_killed_worker_is_noticed():
    with pytest.raises(BrokenExecutor):
        list(side_by_side(os._exit, [9, 9], 2, True, False))
