"""Names for unfinished files that say who is writing them, so that those of a killed run can be removed."""

import os
import re
import shutil
import socket
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

import psutil

_NAME = re.compile(r"\..+\.(?:(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-)?[0-9a-f]{8}\.tmp")
# What another machine is writing can be told from what it left only by its age. A study keeps its folder for long.
FILE_AGE_S, FOLDER_AGE_S = 3600, 14 * 86_400


def _host() -> str:
    """Containers on one machine can share its name, and still number their processes apart."""
    numbering = Path("/proc/self/ns/pid")
    namespace = numbering.stat().st_ino if numbering.exists() else 0
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}"


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.tmp")


def _is_abandoned(path: Path, name: re.Match[str], by_age: bool) -> bool:
    if name["host"] != _host():
        return by_age and time.time() - path.stat().st_mtime > (FOLDER_AGE_S if path.is_dir() else FILE_AGE_S)
    try:
        return psutil.Process(int(name["process"])).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def sweep(*folders: Path, by_age: bool = True) -> None:
    """Remove what killed runs left unfinished anywhere in these folders. Among a user's files, never go `by_age`."""
    for folder in folders:
        for parent, subfolders, files in os.walk(folder):
            for name in filter(None, map(_NAME.fullmatch, [*subfolders, *files])):
                path = Path(parent, name.string)
                with suppress(OSError, psutil.Error):  # its writer has just finished, or it is another user's
                    if not _is_abandoned(path, name, by_age):
                        continue
                    if path.is_dir():
                        shutil.rmtree(path)
                    else:
                        path.unlink()
