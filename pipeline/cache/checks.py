"""Slow checks that have passed on this machine, so that each is made once for its code, weights and libraries."""

from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def _folder() -> Path:
    return user_cache_path("deadpan") / "checks"


def has_passed(key: str) -> bool:
    return (_folder() / key).exists()


def note_passed(key: str) -> None:
    with suppress(OSError):  # a home folder may be read-only
        _folder().mkdir(parents=True, exist_ok=True)
        (_folder() / key).touch()
