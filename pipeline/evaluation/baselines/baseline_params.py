"""The `baselines` section of `params.yaml`, and the user's files that it names."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator, model_validator

from pipeline import starter
from pipeline.config.section import Section
from pipeline.encoders.weights.resolving import local_path, local_revision
from pipeline.messages.errors import DeadpanError
from pipeline.storage.file_hashes import file_sha256

KEY_VARIABLE = "OPENAI_API_KEY"
BUILT_IN = re.compile(
    r"chance|majority|shortcuts_all|(speaker|show|length|format|laugh)_only|(probe|svm)_(text|audio|video|all|context)"
    r"|zero_shot|few_shot|index\.json|\.*"
)


class Baselines(Section):
    section = "baselines"

    predictions: list[str]
    starter: bool
    language_model: str | None
    prompt: str | None
    examples: NonNegativeInt
    context_turns: NonNegativeInt
    server: str | None
    send: list[Literal["audio", "video"]]
    temperature: NonNegativeFloat | None
    max_tokens: PositiveInt | None
    requests_at_once: int = Field(ge=1, le=256)

    @field_validator("predictions", "send", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or []

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if not self.language_model and (self.server or self.prompt or self.examples):
            raise ValueError("server, prompt and examples are for a language model; name one in language_model")
        if self.send and not self.server:
            raise ValueError("only a model on a server takes sound and frames; name the server, or set send to []")
        if self.server:
            address = urlsplit(self.server)
            if address.scheme not in ("http", "https") or not address.hostname:
                raise ValueError("server is not an address; write it like http://localhost:8000/v1")
            if address.username or address.password or address.query:
                raise ValueError(f"server may hold a key, and params go into git; put the key in {KEY_VARIABLE}")
        return self

    @property
    def language_model_row(self) -> str:
        """The language model's name among the systems."""
        return "few_shot" if self.examples else "zero_shot"


def named_file(name: str, root: Path, param: str) -> Path:
    path = root / Path(name).expanduser()
    if not path.is_file():
        raise DeadpanError(f"{param} names {name}, and {path} is not a file. Give its path from the project's folder.")
    return path


def table_paths(section: Baselines, root: Path) -> list[Path]:
    return [named_file(name, root, "baselines.predictions") for name in section.predictions]


def check_free_names(tables: Iterable[tuple[str, Path]], taken: Iterable[str]) -> None:
    """Refuses a table's system whose name another has, in any letter case, which some file systems ignore."""
    seen = {name.casefold() for name in taken}
    for name, path in tables:
        if name.casefold() in seen or BUILT_IN.fullmatch(name.casefold()):
            raise DeadpanError(f"{path} would be the system {name}, and another has that name. Rename the file.")
        seen.add(name.casefold())


def check_table_names(section: Baselines, models: Iterable[str]) -> None:
    taken = [*models, starter.NAME] if section.starter else models
    check_free_names([(path.stem, path) for path in map(Path, section.predictions)], taken)


def input_revisions(section: Baselines, root: Path) -> dict[str, str]:
    """Hashes each of the user's files and folders that the section names."""
    tables = zip(section.predictions, table_paths(section, root), strict=True)
    revisions = {f"predictions {name}": file_sha256(path) for name, path in tables}
    if section.prompt:
        revisions["prompt"] = file_sha256(named_file(section.prompt, root, "baselines.prompt"))
    if section.language_model and not section.server and (path := local_path(section.language_model, root)):
        revisions["language_model"] = local_revision(path, root)
    return revisions
