"""What a release gives a project, and the record of it against which a later upgrade finds the user's edits.

A project carries that record as `RECORD`. Releases before 0.5 wrote none, so `earlier_releases.json.xz` has theirs, for
the commits 44fe55a, 89396b1, 1a6ad53, 76bbc0b and 419847a. It never needs another.
"""

import hashlib
import json
import lzma
from importlib.metadata import distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import pipeline
from pipeline.messages.errors import explained

Release = dict[str, str]  # each file's text, by its path in a project

ROOT = Path(pipeline.__file__).parents[1]
RECORD = ".deadpan/release.json.xz"
EARLIER_RELEASES = Path(__file__).with_name("earlier_releases.json.xz")
CODE = ("pipeline", "models")
DATA = (
    "params.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
    ".gitattributes",
    ".github/workflows/reports.yml",
    "docs",
    "raw/demo",
    "raw/written",
    "studies",
)


def project_files() -> dict[str, Path]:
    """Returns the source of each file of a new project: in the checkout, or in the wheel's copy of it."""
    in_wheel = (ROOT / "deadpan_project").is_dir()
    data = ROOT / "deadpan_project" if in_wheel else ROOT
    files = {
        "dvc.yaml": data / ("dvc.yaml.in" if in_wheel else "dvc.yaml"),
        "README.md": Path(__file__).with_name("new_project.md"),
    }
    for base, names in ((ROOT, CODE), (data, DATA)):
        for path in (path for name in names for path in [base / name, *sorted((base / name).rglob("*"))]):
            if path.is_file() and "__pycache__" not in path.parts and path != EARLIER_RELEASES:
                files[path.relative_to(base).as_posix()] = path
    return files


def pins() -> dict[str, str]:
    """Returns a project's requirements files, at the installed versions.

    What the dependencies need in turn differs between systems, so it is constrained and not required.
    """
    installed = {canonicalize_name(package.name): package.version.partition("+")[0] for package in distributions()}
    installed.pop(canonicalize_name("deadpan"), None)
    needed = map(Requirement, requires("deadpan") or ())
    direct = {canonicalize_name(each.name) for each in needed if not each.marker}

    def lines(names: set[str]) -> str:
        return "".join(f"{name}=={version}\n" for name, version in sorted(installed.items()) if name in names)

    return {
        "requirements.txt": f"# For deadpan {pipeline.__version__}.\n--constraint constraints.txt\n{lines({*direct})}",
        "constraints.txt": f"# All that was installed with deadpan {pipeline.__version__}.\n{lines({*installed})}",
    }


def as_text(content: bytes) -> str:
    """Returns a file as it is compared and merged: with plain line ends, or as its hash if it is binary."""
    if b"\0" in content:
        return f"\0{hashlib.sha256(content).hexdigest()}"
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def installed_release() -> Release:
    """Returns the files that an upgrade looks after. It changes no file in `raw/`."""
    return {name: as_text(path.read_bytes()) for name, path in project_files().items() if not name.startswith("raw/")}


def as_record(*releases: Release) -> bytes:
    return lzma.compress(json.dumps(releases, sort_keys=True).encode())


def former_releases(folder: Path) -> list[Release]:
    """Returns the releases that a project's files can be from, the oldest first."""
    path = folder / RECORD if (folder / RECORD).exists() else EARLIER_RELEASES
    with explained(f"{path} is damaged", "Restore it from git, or install deadpan again."):
        return json.loads(lzma.decompress(path.read_bytes()))
