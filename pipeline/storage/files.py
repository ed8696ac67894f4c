"""Writes that either finish or leave nothing, and the version stamp of stored files."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.runtime.errors import DeadpanError

FORMAT_VERSION = 1

Json = dict[str, Any]


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of `path` once the block has succeeded."""
    temporary = path.with_name(f".{path.name}.tmp")
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir(parents=True)
    try:
        yield temporary
        if path.exists():
            shutil.rmtree(path)
        temporary.rename(path)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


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
    """A hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
