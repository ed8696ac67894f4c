"""What each stage has cost: time, memory and hardware. It decides no result, so neither git nor DVC holds it."""

import platform
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import BaseModel

from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import read_receipt, read_stamps
from pipeline.schema.provenance import Provenance
from pipeline.storage.files import as_record, digest, read_json, write_json
from pipeline.storage.workspace import Workspace

worker_peaks: list[int] = []  # the `peak_bytes` of workers that are not this process's children


class StageCost(BaseModel):
    seconds: float  # by the clock
    peak_gb: float  # of the largest process
    gpu_peak_gb: float | None = None  # of the stage's main process
    hardware: str


def hardware() -> str:
    """Names this machine's processor and memory, and the GPU if this process has used one."""
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
        name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    torch = sys.modules.get("torch")
    gpu = f", {torch.cuda.get_device_name()}" if torch and torch.cuda.is_initialized() else ""
    return f"{name}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB{gpu}"


def peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    """Returns the peak memory in a usage record, which is by default that of this process."""
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _peak_gb() -> float:
    living = []
    with suppress(psutil.Error):  # a worker has just ended
        living = [child.memory_info().rss for child in psutil.Process().children()]
    ended = peak_bytes(resource.getrusage(resource.RUSAGE_CHILDREN))
    return max(*living, *worker_peaks, peak_bytes(), ended) / 1e9


def _path(workspace: Workspace, stage: str, receipt: Provenance) -> Path:
    """Returns the file of a stage's cost. It does not depend on the code, an edit to which may recompute nothing."""
    inputs = {name: found for name, found in receipt.inputs.items() if not name.startswith("features/stamps")}
    return workspace.cache_folder / "costs" / f"{stage}-{digest(inputs, receipt.params)}.json"


def _read(path: Path) -> StageCost | None:
    with suppress(DeadpanError):
        return as_record(StageCost, read_json(path), path)
    return None


def write_cost(workspace: Workspace, stage: str, receipt: Provenance) -> None:
    """Keeps what this process has cost, unless the stage has taken longer before, when the cache held less."""
    torch = sys.modules.get("torch")
    cost = StageCost(
        seconds=time.time() - psutil.Process().create_time(),
        peak_gb=_peak_gb(),
        gpu_peak_gb=torch.cuda.max_memory_reserved() / 1e9 if torch and torch.cuda.is_initialized() else None,
        hardware=hardware(),
    )
    path = _path(workspace, stage, receipt)
    if not (before := _read(path)) or before.seconds < cost.seconds:
        write_json(path, cost.model_dump())


def read_costs(workspace: Workspace) -> dict[str, StageCost]:
    """Returns the cost of each stage of the last run that was computed on this machine, by DVC's names for them."""
    receipts = {stage: read_receipt(workspace.home, stage) for stage in read_stamps(workspace.home)}
    costs = {stage: _read(_path(workspace, stage, receipt)) for stage, receipt in receipts.items() if receipt}
    return {stage: cost for stage, cost in costs.items() if cost}
