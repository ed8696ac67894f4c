"""What a user's file holds, and remembering it for as long as the file is untouched."""

import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.messages.errors import DeadpanError
from pipeline.schema import Json
from pipeline.storage.files import digest, write_text

SETTLED_S = 2  # the coarsest file clock: a file touched more recently could change again and keep its times


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def signature(path: Path) -> str:
    """Returns what changes with a file. Copying can keep its size and modification time, but not its inode too."""
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


class Memo:
    """The results of `examine`, kept in a file if there is one. Those that are not asked for again are forgotten."""

    def __init__(self, path: Path | None, examine: Callable[[Path], Any], version: str = "") -> None:
        self._path, self._examine, self._version = path, examine, version
        self._stored: Json = {}
        self._used: Json = {}
        try:
            content = json.loads(path.read_bytes()) if path else {}
            if content["checksum"] == digest(content["files"], version):
                self._stored = content["files"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass

    def knows(self, file: Path) -> bool:
        return f"{file} {signature(file)}" in self._stored

    def __call__(self, file: Path) -> Any:
        before = signature(file)
        settled = abs(time.time() - file.stat().st_ctime) > SETTLED_S
        key = f"{file} {before}"
        found = self._stored[key] if key in self._stored else self._examine(file)
        if signature(file) != before:
            raise DeadpanError(f"{file} changed while it was being read. Run again once it is complete.")
        if settled:
            self._used[key] = found
        return found

    def save(self) -> None:
        if self._path and self._used != self._stored:
            write_text(self._path, json.dumps({"files": self._used, "checksum": digest(self._used, self._version)}))
