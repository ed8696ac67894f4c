"""`deadpan.yaml`, in which a dataset's folder says how it is read."""

import io
import os
import re
import shlex
import unicodedata
from pathlib import Path
from typing import Any

from pydantic import field_validator
from ruamel.yaml import YAML, AliasEvent, YAMLError

from pipeline.config.params import validated
from pipeline.datasets.read_options import Reading, meanings
from pipeline.messages.errors import DeadpanError, listing
from pipeline.storage.characters import read_text
from pipeline.storage.files import write_text

DESCRIPTION = "deadpan.yaml"
MAX_BYTES = 1 << 20
LEVELS_UP = 3  # from a table to the folder of its dataset
HEADING = '# How deadpan reads this folder. Correct what is wrong: see "The description" in docs/tables.md.\n'
LABEL_SETTINGS = ("label_codes", "multi_label", "test_labels")  # with the label's column, they hold for one task
_AS_MAPPINGS = ("label_codes", "split_names")
_UNSET = ("", "~", "null")


def _plain(task: str) -> str:
    return unicodedata.normalize("NFKC", task).lower().strip(" .")


class Description(Reading):
    task: str | None = None  # whose labels are described; None for any
    format: str = "auto"

    @field_validator("files", mode="before")
    @classmethod
    def _listed(cls, files: Any) -> Any:
        return [files] if isinstance(files, str) else files

    @field_validator(*_AS_MAPPINGS, mode="before")
    @classmethod
    def _as_pairs(cls, mapping: Any) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        if not all(isinstance(meaning, str | int) for meaning in mapping.values()):
            raise ValueError("write one `cell: meaning` a line")
        return [f"{cell}={'' if meaning in _UNSET else meaning}" for cell, meaning in mapping.items()]

    @field_validator("columns", mode="before")
    @classmethod
    def _with_lists_joined(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        named = {str(role).lower(): header for role, header in columns.items() if header not in _UNSET}
        return {role: ",".join(map(str, each)) if isinstance(each, list) else each for role, each in named.items()}

    @field_validator("task")
    @classmethod
    def _in_one_spelling(cls, task: str | None) -> str | None:
        return task and _plain(task)

    def is_for(self, task: str) -> bool:
        return self.task in (None, _plain(task))

    def reading_for(self, task: str) -> Reading:
        """Returns its settings, less what it says of another task's labels."""
        settings = self.stated()
        if not self.is_for(task):
            settings = {name: value for name, value in settings.items() if name not in LABEL_SETTINGS}
            settings["columns"] = {role: header for role, header in self.mapped.items() if role != "label"}
        return Reading(**settings)

    def as_yaml(self) -> str:
        settings: dict[str, Any] = {"task": self.task} if self.task else {}
        if self.format != "auto":
            settings["format"] = self.format
        for name, value in self.stated().items():
            settings[name] = meanings(value) if name in _AS_MAPPINGS else value
        if self.valence_scale:
            settings["valence_scale"] = "{:g}..{:g}".format(*self.valence_scale)
        yaml = YAML()
        yaml.width = 4096
        out = io.StringIO()
        yaml.dump(settings, out)
        return out.getvalue()


def folders_above(folder: Path) -> list[Path]:
    """Returns the nearest folders above this one that can belong to the same dataset."""
    found = []
    for level, parent in enumerate(Path(os.path.abspath(folder)).parents[:LEVELS_UP], 1):  # noqa: PTH100 (links stay)
        is_a_project = (parent / "params.yaml").exists() or (
            parent.name == "raw" and (parent.parent / "params.yaml").exists()
        )
        if is_a_project or len(parent.parts) < 3 or parent == Path.home():
            break
        found.append(Path(os.path.normpath(folder.joinpath(*[".."] * level))))
    return found


def described_folder(path: Path) -> Path | None:
    """Returns the folder whose description holds for this table or folder: its own, or one that it lies in."""
    folder = path.parent if path.is_file() else path
    return next((each for each in (folder, *folders_above(folder)) if (each / DESCRIPTION).is_file()), None)


def read_description(path: Path) -> Description | None:
    """Reads the description that holds for a table or a folder."""
    if not (folder := described_folder(path)):
        return None
    file = folder / DESCRIPTION
    if file.stat().st_size > MAX_BYTES:
        raise DeadpanError(f"{file} is over the limit of {MAX_BYTES >> 20} MB for a description. Shorten it.")
    text = read_text(file, "auto", [])
    remedy = "Indent with spaces, and put quotes around a value that starts with * or {, or has a colon or a #"
    try:
        if any(isinstance(event, AliasEvent) for event in YAML(typ="base").parse(text)):
            raise DeadpanError(f"{file} has a value that starts with *. Put quotes around it.")
        content = YAML(typ="base").load(text) or {}  # which keeps every value as text, so that `01` and `no` stay
    except (YAMLError, RecursionError) as error:
        raise DeadpanError(f"{file} is not valid YAML. {remedy}:\n{error}") from error
    if not isinstance(content, dict):
        raise DeadpanError(f"{file} must hold `name: value` lines. Correct it.")
    for name in ("clip_name", "name_pattern"):
        if isinstance(content.get(name), dict):
            raise DeadpanError(f"{file}: the value of {name} starts with a brace. Put quotes around it.")
    return validated(
        Description, {name: value for name, value in content.items() if value not in _UNSET}, "", str(file)
    )


def write_description(folder: Path, description: Description) -> None:
    """Writes a new description. One that exists is the user's file, and is never changed."""
    path = folder / DESCRIPTION
    if not path.exists():
        write_text(path, HEADING + description.as_yaml())
    elif read_description(folder) != description:
        heading = f"{path} exists, and deadpan does not change it. To keep this reading, make it say:"
        raise DeadpanError(listing(heading, description.as_yaml().splitlines()))


def check_command(path: Path, task: str, *options: str) -> str:
    """Writes a `deadpan check` command for a message, ready to paste. The options are already quoted."""
    return " ".join(["deadpan check", shlex.quote(str(path)), "--task", shlex.quote(task), *options])


def names_an_option(message: str) -> bool:
    return bool(re.search(r" --[a-z]", message))


def how_to_describe(folder: Path, task: str) -> str:
    """Says how an option that a message names is made to hold for a folder."""
    if described := described_folder(folder):
        return f"Try such an option with `{check_command(folder, task)}`, and then put it in {described / DESCRIPTION}."
    return f"To keep such an option with the data, add it to `{check_command(folder, task, '--save')}`."
