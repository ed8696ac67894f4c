"""A GPU that runs out of memory, played by functions that raise what CUDA and MPS raise."""

import threading

import numpy as np
import pytest
import torch

from pipeline.encoders.fast import tuned_or_plain
from pipeline.extraction import cached
from pipeline.extraction.crops import CROPS
from pipeline.extraction.extractor import Item, Loaded
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.batching import Engine
from pipeline.runtime.executor import Piece, Steps, executor_for
from pipeline.training.fit import MovingAverage
from tests.networks import network
from tests.support import make_clip
from tests.tiny_encoders import EXACT, ROUNDED, recipe

FULL = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, max allowed: 9.07 GB)."),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


def run_with_room_for(room, error, workers=1):
    engine = Engine(EXACT.model_copy(update={"batch_size": 128, "workers": workers}))
    sizes = []

    def double(batch):
        if len(batch) > room:
            raise error
        sizes.append(len(batch))
        return [2 * number for number in batch]

    steps = Steps(lambda _, __: map(Piece, range(1000)), double, lambda *given: given[2], lambda _: (None, 16), engine)
    with executor_for(engine.runtime, with_workers=False) as executor:
        (finished,) = executor.map(steps, [(None, None)])
    results = finished.outcome
    return results, sizes


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("error", FULL)
def test_the_batch_shrinks_to_what_fits_and_no_further(capsys, error, workers):
    results, sizes = run_with_room_for(32, error, workers)
    assert results == list(range(0, 2000, 2)) and set(sizes) == {32}
    assert capsys.readouterr().err.count("out of GPU memory") == 2


@pytest.mark.parametrize("error", FULL)
def test_no_room_for_one_item(error):
    with pytest.raises(DeadpanError, match="does not fit in the GPU's memory"):
        run_with_room_for(0, error)


def test_another_error_is_not_taken_for_a_full_gpu():
    with pytest.raises(RuntimeError, match="shapes"):
        run_with_room_for(32, RuntimeError("shapes cannot be multiplied"))


@pytest.mark.parametrize("error", FULL)
def test_a_full_gpu_is_not_blamed_on_the_tuned_path_or_the_precision(tiny, error):
    def tune(*_):
        raise error

    asked = recipe("vision.encoder", tiny["vision.encoder"], ROUNDED)
    with pytest.raises(RuntimeError, match=r"memory|ALLOC"):
        tuned_or_plain(asked, Engine(ROUNDED), lambda *_: None, tune, lambda _: [np.ones(1)])


def test_only_the_pool_enters_the_image_encoder(tiny, tmp_path, monkeypatch):
    threads = set()

    def encoder(batch):
        threads.add(threading.current_thread())
        return np.ones((len(batch), 5))

    encoder.batch = 1
    asked = recipe(
        "vision.encoder", tiny["vision.encoder"], EXACT.model_copy(update={"workers": 1}), fps=2, crop="face"
    )
    monkeypatch.setattr(cached, "load", lambda _: Loaded(encoder, Engine(asked.runtime), asked))
    clip = make_clip(tmp_path / "a.mp4")
    items = [Item({"boxes": boxes}, clip) for boxes in ([], [[0, 0, 0, 30, 40]], [])]
    assert [result.arrays["vectors"].shape for result in cached.extract(CROPS, items, asked)] == [
        (0, 5),
        (1, 5),
        (0, 5),
    ]
    assert len(threads) == 1 and threading.main_thread() not in threads


def test_the_averaged_copys_recurrences_are_laid_out_for_cudnn(monkeypatch):
    trained = network("cuci")
    flattened = set()
    monkeypatch.setattr(torch.nn.GRU, "flatten_parameters", lambda gru: flattened.add(gru))
    averaged = MovingAverage(trained, 10).network
    copies = {module for module in averaged.modules() if isinstance(module, torch.nn.GRU)}
    assert len(copies) == 6 and copies <= flattened
