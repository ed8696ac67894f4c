"""Workers, threads and queues decide no value, and hold a bounded amount."""

import os

import numpy as np
import pytest

from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.runtime import executor as executing
from pipeline.runtime.batching import Engine
from pipeline.runtime.executor import Piece, Steps, executor_for
from tests.support import Project, table_rows
from tests.tiny_encoders import EXACT


def run(prepare, items, workers=1, batch=4):
    """The outcomes by item, and the batches. A piece's output is ten times its first number."""
    runtime = EXACT.model_copy(update={"workers": workers})
    batches = []

    def infer(values):
        batches.append([int(value[0]) for value in values])
        return [10 * number for number in batches[-1]]

    steps = Steps(prepare, infer, lambda *given: given[2], lambda value: (value.shape, batch), Engine(runtime))
    with executor_for(runtime, with_workers=True) as executor:
        outcomes = {done.item: done.outcome for done in executor.map(steps, ((item, None) for item in items))}
        assert executor.folder is None or not list(executor.folder.iterdir())
    return outcomes, batches


@pytest.mark.parametrize("workers", [1, 2])
def test_batches_are_gathered_across_items_by_kind_and_a_failure_spoils_no_other(workers):
    def prepare(item, _):
        for number in item:
            if number < 0:
                raise ClipError("cut")
            yield Piece(np.full(1 + number % 2, number), key=number)

    outcomes, batches = run(prepare, [(1, 2, 3), (), (4, -1), (5, 6, 1, 4)], workers)
    assert str(outcomes.pop((4, -1))) == "cut"
    assert outcomes == {(1, 2, 3): [10, 20, 30], (): [], (5, 6, 1, 4): [50, 60, 10, 40]}
    assert sorted(sorted(set(batch)) for batch in batches) == [[1, 3, 5], [2, 4, 6]]
    assert [len(batch) for batch in batches] == [4, 4]


def test_items_with_nothing_new_do_not_pile_up_behind_a_batch(monkeypatch):
    monkeypatch.setattr(executing, "HELD_ITEMS", 5)
    started = []
    prepare = lambda item, _: started.append(item) or [Piece(np.ones(1), key="same")]  # noqa: E731
    steps = Steps(prepare, list, lambda *_: len(started), lambda _: (None, 4), Engine(EXACT))
    with executor_for(EXACT, with_workers=False) as executor:
        assert next(executor.map(steps, ((item, None) for item in range(1000)))).outcome == 6


def test_an_item_too_large_for_a_worker_is_prepared_here_piece_by_piece():
    def prepare(_item, _):
        for _ in range(executing.ITEM_BYTES // (64 << 20) + 2):
            yield Piece(np.broadcast_to(np.int64(os.getpid()), 8 << 20), key="same")

    outcomes, _ = run(prepare, ["long"], workers=2, batch=1)
    assert set(outcomes["long"]) == {10 * os.getpid()}


def test_a_worker_that_is_killed_gives_a_message():
    with pytest.raises(DeadpanError, match=r"worker process was killed.*runtime\.workers"):
        run(lambda *_: os._exit(1), [1, 2], workers=2)


def test_workers_give_the_bytes_of_a_run_without_them(tmp_path, tiny):
    own = Project(tmp_path, tiny).with_table(table_rows(33), clips=True).raw / "own"
    (own / "s7.mp4").write_bytes((own / "s7.mp4").read_bytes()[:-2000])

    def extracted(workers):
        project = Project(tmp_path / str(workers), tiny)
        (project.raw / "own").symlink_to(own)
        project.set({"data.name": "own", "runtime.workers": workers}).extract()
        return [project.store(name).fingerprint for name in ("audio", "vision", "aligned")], project.rows("boxes")

    assert extracted(2) == extracted(1)
