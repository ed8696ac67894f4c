"""Choosing the device and the precision."""

import ctypes
import gc
import getpass
import platform
import sys
import tempfile
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from pipeline.runtime.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_held: list[FileLock] = []


def claim_gpu(count: int, folder: Path) -> int:
    """The least claimed of this machine's GPUs. A claim is a file lock, held until the process ends."""
    claim = 0
    while True:
        lock = FileLock(folder / f"deadpan-{getpass.getuser()}-gpu-{claim}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            claim += 1
        else:
            _held.append(lock)
            return claim % count


@cache
def find_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto" and gpus:
        name = "cuda"
    elif name == "auto":
        name = "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    present = {"cpu": True, "cuda": (device.index or 0) < gpus, "mps": torch.backends.mps.is_available()}
    if not present[device.type]:
        raise DeadpanError(f"runtime.device is {name}, which this machine does not have. Set it to auto or cpu.")
    if name == "cuda":
        return torch.device("cuda", claim_gpu(gpus, Path(tempfile.gettempdir())))
    return device


def cpu_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions))


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.type == "mps":
        return "fp16"
    return "bf16" if cpu_has("avx512_bf16") else "fp32"  # emulated bf16 is slower than fp32


def choose(runtime: Runtime) -> tuple[torch.device, str]:
    device = find_device(runtime.device)
    return device, _fastest_precision(device) if runtime.precision == "auto" else runtime.precision


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None


def return_freed_memory() -> None:
    gc.collect()
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def reuse_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, and the next layer faults it in again."""
    if libc := _glibc():
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(top_pad, 64 << 20)
