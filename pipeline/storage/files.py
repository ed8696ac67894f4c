"""Files that are written whole or not at all, with the version stamp of stored data."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import psutil
from pydantic import TypeAdapter, ValidationError

from pipeline.messages.errors import DeadpanError
from pipeline.schema import Json

# Names for unfinished files that say who is writing them, so that those of a killed run can be removed.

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
    """Removes what killed runs left unfinished in these folders. Among a user's files, never go `by_age`."""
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


# Writes that either finish or leave nothing, and the version stamp of stored files.

FORMAT_VERSION = 1


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a scratch file that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(path)
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


@contextmanager
def temporary_folder(path: Path) -> Iterator[Path]:
    """Yields a folder beside `path` that is removed afterwards."""
    folder = temporary_name(path)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a scratch folder that takes the place of `path` once the block has succeeded."""
    with temporary_folder(path) as temporary:
        yield temporary
        if path.exists():
            shutil.rmtree(path)
        temporary.rename(path)


def stamped(content: Mapping[str, Any]) -> Json:
    return {"format_version": FORMAT_VERSION, **content}


def unstamped(content: Json, source: object) -> Json:
    version = content.pop("format_version", None)
    if version != FORMAT_VERSION:
        raise DeadpanError(
            f"{source} has format version {version}, and this deadpan reads version {FORMAT_VERSION}. "
            "Upgrade deadpan, or rebuild the file with `dvc repro --force`."
        )
    return content


def unreadable(path: Path) -> DeadpanError:
    state = "is damaged" if path.exists() else "does not exist"
    return DeadpanError(f"{path} {state}. Run `dvc repro` to build it.")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(stamped(content), indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Json:
    try:
        return unstamped(json.loads(path.read_bytes()), path)
    except (FileNotFoundError, ValueError) as error:
        raise unreadable(path) from error


def digest(*parts: Any) -> str:
    """Returns a hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


# Stored values, validated as the record that they stand for.

Stored = TypeVar("Stored")


def as_record(kind: type[Stored], values: object, path: Path) -> Stored:
    """Validates values that were read from the file `path` as a record of this kind."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        raise unreadable(path) from error


# CSV in which users' text stays text.

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Returns rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_START) else cell for cell in row]
        for row in rows
    )
    return out.getvalue()
