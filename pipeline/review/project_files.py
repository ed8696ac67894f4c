"""Noticing that a project's files have changed, and asking git about them."""

import os
import subprocess
from pathlib import Path

from pipeline.messages.errors import DeadpanError

Stamp = tuple[int, int, int] | None


def file_stamp(path: Path) -> Stamp:
    """Returns a value that changes whenever the file does, or None if there is no such file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def git(folder: Path, *arguments: str) -> bytes:
    """Returns what a git command prints, or nothing if it fails."""
    result = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    return b"" if result.returncode else result.stdout


def kept_folder(home: Path) -> Path | None:
    """Returns the project's own folder inside `.git`, which all its worktrees share, or None if it is not in git."""
    if not any((folder / ".git").exists() for folder in [home, *home.parents]):
        return None
    if not (answer := git(home, "rev-parse", "--git-common-dir", "--show-prefix")):
        raise DeadpanError(f"git cannot open the repository of {home}, which keeps the labels. `git status` says why.")
    repository, prefix = os.fsdecode(answer).split("\n")[:2]
    return home / repository / "deadpan" / prefix
