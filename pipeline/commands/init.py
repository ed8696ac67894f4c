"""Make a ready project with the demo. Nothing is overwritten."""

import shutil
import subprocess
from importlib.metadata import distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import pipeline
from pipeline.cache.code_versions import ROOT
from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.storage.files import write_bytes

# A new project's requirements, at the versions that are installed.


def pins() -> dict[str, str]:
    """By file. What the dependencies need in turn differs between systems, so it is constrained and not required."""
    installed = {canonicalize_name(package.name): package.version.partition("+")[0] for package in distributions()}
    installed.pop(canonicalize_name("deadpan"), None)
    direct = {
        canonicalize_name(needed.name) for needed in map(Requirement, requires("deadpan") or ()) if not needed.marker
    }

    def lines(names: set[str]) -> str:
        return "".join(f"{name}=={version}\n" for name, version in sorted(installed.items()) if name in names)

    return {
        "requirements.txt": f"# For deadpan {pipeline.__version__}.\n--constraint constraints.txt\n{lines({*direct})}",
        "constraints.txt": f"# All that was installed when the project began.\n{lines({*installed})}",
    }


CODE = ("pipeline", "models")
PROJECT = (
    "params.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
    ".gitattributes",
    ".github/workflows/reports.yml",
    "docs",
    "raw/demo",
    "studies",
)


def project_files() -> dict[Path, Path]:
    """Where each file of a new project comes from: the checkout, or its copy in the wheel."""
    in_checkout = (ROOT / "dvc.yaml").exists()
    data = ROOT if in_checkout else ROOT / "deadpan_project"
    files = {Path("dvc.yaml"): data / ("dvc.yaml" if in_checkout else "dvc.yaml.in")}
    for base, names in ((ROOT, CODE), (data, PROJECT)):
        found = (path for name in names for path in [base / name, *sorted((base / name).rglob("*"))])
        files |= {path.relative_to(base): path for path in found if path.is_file() and "__pycache__" not in path.parts}
    return files


def _git(folder: Path, *arguments: str) -> bool:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False).returncode == 0


def init(folder: Path) -> None:
    if not shutil.which("git"):
        raise DeadpanError("git is not installed, and DVC needs it. Install git, and run this again.")
    files = {name: path.read_bytes() for name, path in project_files().items()}
    files[Path("README.md")] = Path(__file__).with_name("new_project.md").read_bytes()
    files |= {Path(name): text.encode() for name, text in pins().items()}
    for parent in {folder / parent for name in files for parent in name.parents}:
        if parent.exists() and not parent.is_dir():
            raise DeadpanError(f"{parent} is a file, where the project needs a folder. Move it, or choose another DIR.")
    new = [name for name in files if not (folder / name).exists() and not (folder / name).is_symlink()]
    for name in new:
        write_bytes(folder / name, files[name])
    if kept := [str(name) for name in files if name not in new]:
        warn(listing(f"{len(kept)} files were there already, and are unchanged:", kept[:10]))
    if not (folder / ".git").exists():
        steps = [["init"], ["add", "--force", "--", *map(str, new)], ["commit", "-m", "Start a deadpan project"]]
        if not all(_git(folder, *step) for step in steps):
            warn("the first commit failed; `dvc exp run` needs one. Set git's user.name and user.email, and commit.")
    print(f"{folder} is ready. Go there, and run `dvc repro`.")


def command(folder: Path) -> None:

    init(folder)
