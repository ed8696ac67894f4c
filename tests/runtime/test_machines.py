"""Machines that are not this one, as far as they can be played here."""

import ctypes
import mmap
import os
import pickle
import subprocess
import sys

import joblib
import pytest
import torch

from pipeline.commands.doctor import doctor
from pipeline.messages.errors import DeadpanError
from pipeline.runtime import cuda_builds, devices
from pipeline.runtime.opencv import require_opencv
from pipeline.runtime.runtime_params import Runtime
from pipeline.stages import ingest
from pipeline.training import fit, fold_training
from tests.support import DEFAULTS, ROOT, table_rows


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def runtime(**settings):
    return Runtime(**DEFAULTS.values["runtime"] | settings)


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def no_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices.find_device.cache_clear()
    yield
    devices.find_device.cache_clear()


@pytest.mark.parametrize(
    ("device", "gpus", "workers", "processes", "streams"),
    [
        ("cpu", 2, "auto", 5, 16),
        ("cuda", 1, "auto", 5, 4),
        ("cuda", 3, "auto", 5, 4),
        ("cuda:1", 3, "auto", 5, 4),
        ("cuda", 1, 2, 2, 2),
        ("mps", 0, "auto", 1, 1),
        ("mps", 0, 2, 2, 1),
    ],
)
def test_workers_by_device(cores, monkeypatch, device, gpus, workers, processes, streams):
    monkeypatch.setattr(devices, "_gpu_count", lambda: gpus)
    own = runtime(device=device, workers=workers)
    assert (devices.processes(own, 5), devices.streams(own, torch.device(device))) == (processes, streams)


def test_omp_num_threads_is_the_users_and_not_a_workers(cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    sent = pickle.dumps(runtime())
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert pickle.loads(sent).side_by_side == 8 and runtime().side_by_side == 2


@pytest.mark.parametrize(("module", "limit"), [("encoders.people.yolo", ""), ("encoders.people.yolo", "1")])
def test_importing_ultralytics_sets_no_thread_limit(module, limit):
    code = f"import os, sys, pipeline.{module}; print('ultralytics' in sys.modules, os.getenv('OMP_NUM_THREADS', ''))"
    said = subprocess.check_output([sys.executable, "-c", code], text=True, env=os.environ | {"OMP_NUM_THREADS": limit})
    assert said == f"True {limit}\n"


def test_one_fold_gets_all_cores(cores, project, monkeypatch):
    threads, train = [], fold_training.train_fold
    monkeypatch.setattr(fold_training, "train_fold", lambda job, count, _: threads.append(count) or train(job, 1))
    project.with_table(table_rows(20, split=lambda n: "test" if n < 4 else "train")).run()
    project.set({"models": ["lmf"], "runtime.workers": "auto"}).train()
    assert threads == [16]


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("535.104.05, 8.0", "whl/cu126"),
        ("580.65.06, 7.0", "whl/cu126"),
        ("580.65.06, 8.6", "whl/cu130"),
        ("570.86.10, 12.0", "driver from 570 to 580"),
        ("470.57.02, 6.1", "driver from 470 to 525"),
        ("470.57.02, 3.7", "No build"),
    ],
)
def test_a_gpu_that_torch_cannot_use(project, no_cuda, monkeypatch, capsys, answer, advice):
    folder = program(project.folder / "bin" / "nvidia-smi", f"echo '{answer}'").parent
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    project.set({"runtime.device": "auto"})
    assert not doctor()
    out, err = capsys.readouterr()
    assert any(line.startswith("PROBLEM") and advice in line for line in out.splitlines()) and "using the CPU" in err
    with pytest.raises(DeadpanError, match=advice):
        devices.find_device("cuda")


def test_a_gpu_is_tried_before_it_is_used_and_without_tf32(no_cuda, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(devices, "_gpu_count", lambda: 1)
    monkeypatch.setattr(devices, "nvidia_gpus", lambda: [cuda_builds.Gpu(580, 6.1)])
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(DeadpanError, match=r"no kernel image.*cu126"):
        devices.find_device("cuda:0")
    assert not torch.backends.cudnn.allow_tf32 and "nvidia-smi" in cuda_builds.remedy([])


def test_a_model_without_a_deterministic_kernel_trains_and_says_so(project, monkeypatch, capsys):
    def on_a_gpu(trainer, log_epoch):
        if not tried:
            tried.append(torch.use_deterministic_algorithms(True))
            torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))
        return real(trainer, log_epoch)

    tried, real = [], fit.Trainer.fit
    monkeypatch.setattr(fit.Trainer, "fit", on_a_gpu)
    project.with_table(table_rows(12)).set({"models": ["lmf"], "split.folds": 2}).build()
    assert "will not repeat exactly" in capsys.readouterr().err and "not repeatable" in project.report("full.md")


@pytest.mark.skipif(sys.platform != "linux", reason="libGL is Linux's")
def test_without_libgl_video_stops_at_ingest(project, monkeypatch):
    def load(name, *others, **options):
        if name == "libGL.so.1":
            raise OSError("libGL.so.1: cannot open shared object file")
        return real(name, *others, **options)

    real = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", load)
    require_opencv()  # a build that loads all the same
    monkeypatch.setitem(sys.modules, "cv2", None)
    project.with_table(table_rows(2), clips=True)
    with pytest.raises(DeadpanError, match="apt-get install libgl1"):
        ingest.main()
    project.set({"data.modalities": ["text", "audio"]})
    ingest.main()


@pytest.mark.parametrize("own", [False, True], ids=["a new environment", "the user's own"])
def test_make_starts_again_after_an_interrupted_install(tmp_path, own):
    """The stand-in for Python copies itself as a venv, and its first `pip install` fails halfway."""
    python = program(
        tmp_path / "python",
        """case "$2 $3" in
        venv*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python";;
        "pip install") test -e tried || { touch tried .venv/half; exit 1; };;
        esac""",
    )
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    if own:
        subprocess.run([python, "-m", "venv", ".venv"], cwd=tmp_path, check=True)
    make = ["make", "-f", ROOT / "Makefile", f"PYTHON={python}", "VENV=.venv", "install"]
    assert [subprocess.run(make, cwd=tmp_path, capture_output=True).returncode for _ in range(2)] == [2, 0]
    assert (tmp_path / ".venv/.installed").exists() and (tmp_path / ".venv/half").exists() == own


@pytest.mark.parametrize("stage", ["ingest", "text", "audio", "detect", "vision", "align", "train"])
def test_a_stage_starts_without_the_heavy_libraries(stage):
    code = f"import sys, pipeline.stages.{stage}; print(*{{'torch', 'transformers', 'sklearn'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_freed_memory_is_returned_only_after_the_process_has_grown(monkeypatch):
    returns = []
    monkeypatch.setattr(devices, "return_freed_memory", lambda: returns.append(1))
    heap = devices.HeapWatch(32 << 20)
    heap.check()
    assert not returns
    with mmap.mmap(-1, 64 << 20) as fresh_pages:
        fresh_pages.write(b"x" * len(fresh_pages))
        heap.check()
        heap.check()
    assert len(returns) == 1
