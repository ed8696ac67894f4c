"""Choosing the device and the precision."""

import ctypes
import gc
import getpass
import os
import platform
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch
from filelock import FileLock, Timeout

from pipeline.messages.errors import DeadpanError, warn
from pipeline.runtime.cuda_builds import nvidia_gpus, remedy
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD = -1  # these three are as in malloc.h
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3
GPU_BATCH_FACTOR = 8
THREADS_PER_GPU = 4  # while one waits for the GPU, the others resize and normalise their next batches
FOLDS_PER_GPU = 5
FULL_GPU_REMEDY = "Free its memory, or name another GPU or the CPU in runtime.device."
_held: list[FileLock] = []


def is_gpu_full(error: BaseException) -> bool:
    """Says whether an error means a full GPU. CUDA's libraries and MPS say so only in a `RuntimeError`'s text."""
    signs = ("out of memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def claim_gpu(gpus: Sequence[str], folder: Path) -> int:
    """Claims the least claimed of these GPUs until the process ends, and returns its number among them.

    A claim is a file lock. It goes by the GPU's unique id, since each job of a cluster numbers its own GPUs from 0.
    """
    claim = 0
    while True:
        turn, number = divmod(claim, len(gpus))
        lock = FileLock(folder / f"deadpan-{getpass.getuser()}-{gpus[number]}-{turn}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            _held.append(lock)
            return number
        claim += 1


def _gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _named(name: str) -> str:
    if name != "auto":
        return name
    if _gpu_count():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def unusable_gpu() -> str | None:
    """Returns what to say of a GPU that the driver has and PyTorch does not, unless it is hidden on purpose."""
    if _gpu_count() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (gpus := nvidia_gpus()):
        return None
    return f"this machine has a GPU that PyTorch {torch.__version__} cannot use. {remedy(gpus)}"


def try_kernels(device: torch.device, dtype: torch.dtype = torch.float32) -> None:
    """Raises unless the device computes rightly. A build without code for a GPU still reports it as available."""
    try:
        ones = torch.ones(1, 8, 8, 8, device=device, dtype=dtype)
        total = torch.nn.functional.conv2d(ones @ ones, ones).float().item()
    except RuntimeError as error:
        advice = remedy(nvidia_gpus()) if device.type == "cuda" else "Use runtime.device=cpu, in fp32."
        if is_gpu_full(error):
            advice = FULL_GPU_REMEDY
        raise DeadpanError(f"PyTorch cannot compute on {device} ({str(error).splitlines()[0]}). {advice}") from error
    if total != 8**4:
        raise DeadpanError(f"PyTorch computes wrongly on {device}. Install it again, or set runtime.device=cpu.")


@cache
def find_device(name: str) -> torch.device:
    gpus = _gpu_count()
    device = torch.device(_named(name))
    present = {"cpu": True, "cuda": (device.index or 0) < gpus, "mps": torch.backends.mps.is_available()}
    if not present[device.type]:
        cause = f"and {why}" if (why := unusable_gpu()) else "which this machine does not have. Set it to auto or cpu."
        raise DeadpanError(f"runtime.device is {name}, {cause}")
    if name == "auto" and (why := unusable_gpu()):
        warn(f"using the CPU: {why}")
    if device.type == "cuda":
        if device.index is None:
            unique_ids = [str(torch.cuda.get_device_properties(number).uuid) for number in range(gpus)]
            device = torch.device("cuda", claim_gpu(unique_ids, Path(tempfile.gettempdir())))
        # cuDNN would otherwise round fp32 to TF32, and may pick kernels whose sums have no fixed order.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.deterministic = True
        try_kernels(device)
    return device


def processes(runtime: Runtime, jobs: int) -> int:
    """Returns how many of these folds are trained side by side. A small network leaves most of a GPU idle."""
    name = _named(runtime.device)
    if name == "cpu" or runtime.workers != "auto":
        return min(runtime.side_by_side, jobs)
    gpus = max(_gpu_count(), 1) if name == "cuda" else 1
    return 1 if name == "mps" else min(max(gpus, min(FOLDS_PER_GPU * gpus, runtime.side_by_side)), jobs)


def streams(runtime: Runtime, device: torch.device) -> int:
    """Returns how many threads run batches at once. Two of them crash Metal."""
    if device.type == "cuda" and runtime.workers == "auto":
        return min(THREADS_PER_GPU, runtime.side_by_side)
    return 1 if device.type == "mps" else runtime.side_by_side


def batch_size(runtime: Runtime, device: str, on_cpu: int) -> int:
    if runtime.batch_size != "auto":
        return runtime.batch_size
    return on_cpu if device == "cpu" else on_cpu * GPU_BATCH_FACTOR


def cpu_has(instructions: str) -> bool:
    """Says whether the CPU has these instructions and may use them. ATEN_CPU_CAPABILITY can rule AVX-512 out."""
    allowed = not instructions.startswith("avx512") or torch.backends.cpu.get_cpu_capability() == "AVX512"
    return allowed and bool(torch.cpu.get_capabilities().get(instructions))


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.type == "mps":
        return "fp16"
    return "bf16" if cpu_has("avx512_bf16") else "fp32"  # emulated bf16 is slower than fp32


def choose(runtime: Runtime) -> tuple[torch.device, str]:
    """Returns the device that the settings come to on this machine, and the precision of its floats."""
    device = find_device(runtime.device)
    precision = runtime.without_int8.precision
    if precision == "auto":
        return device, runtime.auto_precision or _fastest_precision(device)
    return device, precision


def numerics(runtime: Runtime) -> Json:
    """Returns what the settings come to on this machine, as far as that decides an encoder's rounding."""
    device, precision = choose(runtime)
    factor = batch_size(runtime, device.type, 1)
    return {
        "device": device.type,
        "precision": precision,
        "batch size": f"{factor} times the encoder's own" if runtime.batch_size == "auto" else factor,
    }


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None


def return_freed_memory() -> None:
    gc.collect()
    if libc := _glibc():
        libc.malloc_trim(0)


class HeapWatch:
    """Returns freed memory whenever the process has grown by so much. Inputs of many lengths fragment the heap."""

    def __init__(self, growth_bytes: int) -> None:
        self._growth_bytes = growth_bytes
        self._process = psutil.Process()
        self._before = self._process.memory_info().rss

    def check(self) -> None:
        if self._process.memory_info().rss > self._before + self._growth_bytes:
            return_freed_memory()
            self._before = self._process.memory_info().rss


@cache
def reuse_freed_memory() -> None:
    """Keeps glibc from handing each large tensor back to the kernel, only for the next layer to fault it in again."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(M_TOP_PAD, 64 << 20)
