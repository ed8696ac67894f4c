"""A user's project: the files that `deadpan init` gives it, and how `deadpan upgrade` brings them up to date."""

import re
from pathlib import Path

from packaging.version import Version

import pipeline

INSTALLED = Version(pipeline.__version__)


def code_version(folder: Path) -> Version | None:
    """Returns the release of a project's own copy of the code, or None if the folder is no project."""
    source = folder / "pipeline" / "__init__.py"
    if not source.is_file() or not (folder / "dvc.yaml").is_file():
        return None
    found = re.search(rb"""__version__ = ["'](\d+(?:\.\d+)*)""", source.read_bytes())
    return Version(found[1].decode()) if found else None


def version_difference(folder: Path) -> str | None:
    """Says how a project's code differs in age from the installed release, and what to do about it."""
    own = code_version(folder)
    if own is None or own == INSTALLED:
        return None
    if own > INSTALLED:
        return f"this project's code is {own}, newer than the installed {INSTALLED}. Install deadpan {own}."
    return f"this project's code is {own}, older than the installed {INSTALLED}. Run `deadpan upgrade`."
