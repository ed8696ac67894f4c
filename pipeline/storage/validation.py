"""Stored values, validated as the record that they stand for."""

from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from pipeline.storage.files import unreadable

Stored = TypeVar("Stored")


def as_record(kind: type[Stored], values: object, path: Path) -> Stored:
    """`path` is the file that the values are from."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        raise unreadable(path) from error
