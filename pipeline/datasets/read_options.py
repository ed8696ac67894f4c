"""What a user can say about how a dataset's files are read: in its description, in `params.yaml`, or by options."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field, field_validator

from pipeline.config.params import validated
from pipeline.config.section import Section
from pipeline.messages.errors import DeadpanError

Role = Literal[
    "id",
    "text",
    "label",
    "clip",
    "start",
    "end",
    "duration",
    "speaker",
    "show",
    "split",
    "fold",
    "valence",
    "dialogue",
    "turn",
    "context",
    "context_speakers",
    "context_clip",
    "context_start",
    "context_end",
    "rater",
]
NO_COLUMN = "none"
SPLITS = ("train", "valid", "test")
# The settings that hold several values, by the option that is repeated for each value.
REPEATED = {"file": "files", "column": "columns", "label_code": "label_codes", "split_name": "split_names"}
_NUMBER = r"[-+]?\d+(?:\.\d+)?"


def meanings(pairs: list[str]) -> dict[str, str]:
    """Turns `["s=1", "9="]` into `{"s": "1", "9": ""}`."""
    return {cell.strip(): meaning.strip() for cell, meaning in (pair.rsplit("=", 1) for pair in pairs)}


def option(name: str, value: object) -> str:
    """Writes an option as it is typed into a shell, for a message."""
    return f"--{name} {shlex.quote(str(value))}"


class ReadingParams(Section):
    """The settings that `params.yaml` has too."""

    section = "data"

    files: list[str] = []
    encoding: str = "auto"
    columns: dict[Role, str | None] = {}
    on_missing_label: Literal["fail", "drop"] | None = None  # None fails, unless the description says otherwise
    label_codes: list[str] = []
    multi_label: bool | Literal["auto"] = "auto"
    test_labels: Literal["auto", "hidden", "real"] = "auto"
    clip_name: str | None = Field(default=None, min_length=1)

    @field_validator("label_codes")
    @classmethod
    def _are_codes(cls, pairs: list[str]) -> list[str]:
        if not all("=" in pair for pair in pairs):
            raise ValueError("write each as CELL=LABEL, like s=1, or as CELL= for a cell that is no label")
        return pairs

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            if name != "auto":
                "a".encode(name)
        except (LookupError, UnicodeError) as error:
            raise ValueError("write auto, or the name of an encoding, like utf-8, cp1252 or gbk") from error
        return name

    @property
    def mapped(self) -> dict[str, str]:
        """The header that is named for each role."""
        return {role: header for role, header in self.columns.items() if header}

    @property
    def codes(self) -> dict[str, str]:
        """The label that each cell stands for. An empty one means that the cell is no label."""
        return meanings(self.label_codes)

    def stated(self) -> dict[str, Any]:
        """Returns the reading settings that are not at their defaults."""
        values = self.model_dump() | {"columns": self.mapped}
        defaults = {
            name: field.default for name, field in type(self).model_fields.items() if name in Reading.model_fields
        }
        return {name: values[name] for name, default in defaults.items() if values[name] != default}


class Reading(ReadingParams):
    """All the settings. docs/tables.md explains each."""

    header: bool | Literal["auto"] = "auto"
    turns: str | None = Field(default=None, min_length=1)
    turn_separator: str | None = Field(default=None, min_length=1)
    name_pattern: str | None = None
    transcripts: str | None = Field(default=None, min_length=1)
    split_names: list[str] = []
    valence_scale: list[float] | None = None
    frame_rate: float | None = Field(default=None, ge=1, le=1000)
    keep_text: bool | None = None

    @field_validator("name_pattern")
    @classmethod
    def _has_a_field(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.search(r"\{[^{}]+\}", pattern):
            raise ValueError("put a column's name in braces where its value stands, like {speaker}_{label}_*")
        return pattern

    @field_validator("split_names")
    @classmethod
    def _name_splits(cls, pairs: list[str]) -> list[str]:
        if not all("=" in pair for pair in pairs) or not set(meanings(pairs).values()) <= {*SPLITS, ""}:
            raise ValueError("write each as NAME=train, NAME=valid or NAME=test, or as NAME= to leave its rows out")
        return pairs

    @field_validator("valence_scale", mode="before")
    @classmethod
    def _two_ends(cls, scale: Any) -> list[float] | None:
        if scale is None:
            return None
        written = ",".join(map(str, scale)) if isinstance(scale, list | tuple) else str(scale)
        ends = re.fullmatch(rf"\s*({_NUMBER})\s*(?:\.\.|,|:|-|to)\s*({_NUMBER})\s*", written)
        if not ends or float(ends[1]) == float(ends[2]):
            raise ValueError("write the most negative and the most positive score, like 1..5 or -1..1")
        return [float(ends[1]), float(ends[2])]

    def overridden(self, settings: dict[str, Any]) -> "Reading":
        """Returns these settings with the others on top. Columns are replaced role by role."""
        return Reading(**self.stated() | settings | {"columns": self.mapped | settings.get("columns", {})})

    def as_options(self) -> list[str]:
        """Returns the command-line options that state these settings, each as `--name=value`."""
        values: dict[str, Any] = self.stated() | {
            "columns": [f"{role}={header}" for role, header in self.mapped.items()]
        }
        if self.valence_scale:
            values["valence_scale"] = "{:g}..{:g}".format(*self.valence_scale)
        options = [(name, value) for name, setting in REPEATED.items() for value in values.pop(setting, [])]
        keep_text = {True: ["--keep-text"], False: ["--no-keep-text"]}.get(values.pop("keep_text", None), [])
        return [f"--{name.replace('_', '-')}={value}" for name, value in [*options, *values.items()]] + keep_text

    def for_a_shell(self) -> list[str]:
        """Returns `as_options`, quoted for pasting."""
        pairs = (given.removeprefix("--").partition("=") for given in self.as_options())
        return [option(name, value) if equals else f"--{name}" for name, equals, value in pairs]


def from_options(columns: list[str] | None, encoding: str | None, **others: object) -> Reading:
    """Validates a command's options. One that is None was not given."""
    if wrong := [pair for pair in columns or () if "=" not in pair]:
        raise DeadpanError(f"--column is {wrong[0]!r}. Write ROLE=HEADER, like --column text=Sentence.")
    pairs = (pair.split("=", 1) for pair in columns or ())
    settings = {"columns": {role.strip().lower(): header for role, header in pairs}, "encoding": encoding, **others}
    return validated(Reading, {name: value for name, value in settings.items() if value is not None}, "", "the options")


def parse_options(options: Iterable[str]) -> Reading:
    """Inverts `Reading.as_options`. Options that say nothing about reading are passed over."""
    lists = defaultdict(list)
    singles: dict[str, Any] = {}
    for given in options:
        name, _, value = given.removeprefix("--").partition("=")
        name = name.replace("-", "_")
        if name in REPEATED:
            lists[REPEATED[name]].append(value)
        elif name in ("keep_text", "no_keep_text"):
            singles["keep_text"] = name == "keep_text"
        elif name in Reading.model_fields:
            singles[name] = value
    return from_options(lists.pop("columns", None), singles.pop("encoding", None), **lists, **singles)
