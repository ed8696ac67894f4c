"""Which build of PyTorch a machine's NVIDIA GPU needs. The limits are those of PyTorch's support matrix for 2.14."""

import math
import shutil
import subprocess
from importlib.metadata import version
from typing import NamedTuple

from packaging.version import Version

QUERY = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
PACKAGES = ("torch", "torchvision", "torchaudio")  # they must come from one index


class Gpu(NamedTuple):
    driver: int
    capability: float


class Build(NamedTuple):
    name: str
    oldest_driver: int
    lowest_capability: float
    highest_capability: float
    last_versions: tuple[str, str, str] | None = None  # of PACKAGES, for a build that later releases lack

    def runs_on(self, gpus: list[Gpu]) -> bool:
        return all(self.lowest_capability <= gpu.capability <= self.highest_capability for gpu in gpus)

    def install_command(self) -> str:
        versions = tuple(Version(version(name)).public for name in PACKAGES)
        if self.last_versions and Version(versions[0]) > Version(self.last_versions[0]):
            versions = self.last_versions
        pins = " ".join(f"{name}=={number}" for name, number in zip(PACKAGES, versions, strict=True))
        return f"pip install --force-reinstall {pins} --index-url https://download.pytorch.org/whl/{self.name}"


BUILDS = (Build("cu130", 580, 7.5, math.inf), Build("cu126", 525, 5.0, 9.0, ("2.14.1", "0.29.1", "2.11.1")))


def nvidia_gpus() -> list[Gpu]:
    """Returns the GPUs that the driver has, whatever PyTorch sees."""
    if not shutil.which(QUERY[0]):
        return []
    answer = subprocess.run(QUERY, capture_output=True, text=True, check=False)
    rows = [line.split(",") for line in answer.stdout.splitlines() if line[:1].isdigit() and line[-1:].isdigit()]
    return [Gpu(int(driver.split(".")[0]), float(capability)) for driver, capability in rows]


def remedy(gpus: list[Gpu]) -> str:
    if not gpus:
        return "Check that `nvidia-smi` works, or set runtime.device=cpu."
    builds = [build for build in BUILDS if build.runs_on(gpus)]
    if not builds:
        return "No build of this PyTorch runs on these GPUs. Set runtime.device=cpu."
    driver = gpus[0].driver
    for build in builds:
        if driver >= build.oldest_driver:
            return f"Run `{build.install_command()}`."
    return f"Update the NVIDIA driver from {driver} to {min(build.oldest_driver for build in builds)} or later."
