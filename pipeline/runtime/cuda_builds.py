"""Which build of PyTorch a machine's NVIDIA GPU needs. The limits are those of PyTorch's support matrix for 2.14."""

import shutil
import subprocess
from importlib.metadata import version

QUERY = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
# The oldest driver, and the lowest and highest compute capability.
BUILDS = {"cu130": (580, 7.5, float("inf")), "cu126": (525, 5.0, 9.0)}
TOGETHER = ("torch", "torchvision", "torchaudio")


def nvidia_gpus() -> list[tuple[int, float]]:
    """The driver's version and the compute capability of each, whatever PyTorch sees."""
    if not shutil.which(QUERY[0]):
        return []
    answer = subprocess.run(QUERY, capture_output=True, text=True, check=False)
    rows = [line.split(",") for line in answer.stdout.splitlines() if line[:1].isdigit() and line[-1:].isdigit()]
    return [(int(driver.split(".")[0]), float(capability)) for driver, capability in rows]


def remedy(gpus: list[tuple[int, float]]) -> str:
    if not gpus:
        return "Check that `nvidia-smi` works, or set runtime.device=cpu."
    usable = {name: oldest for name, (oldest, low, high) in BUILDS.items() if all(low <= cc <= high for _, cc in gpus)}
    if not usable:
        return "No build of this PyTorch runs on these GPUs. Set runtime.device=cpu."
    if not (build := next((name for name, oldest in usable.items() if gpus[0][0] >= oldest), None)):
        return f"Update the NVIDIA driver from {gpus[0][0]} to {min(usable.values())} or later."
    pins = " ".join(f"{name}=={version(name).partition('+')[0]}" for name in TOGETHER)
    return f"Run `pip install --force-reinstall {pins} --index-url https://download.pytorch.org/whl/{build}`."
