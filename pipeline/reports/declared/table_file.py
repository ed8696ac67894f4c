"""The file that declares a paper's tables."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from pipeline.config.params import read_yaml, validated
from pipeline.evaluation.metrics.scores import TITLES
from pipeline.messages.errors import DeadpanError
from pipeline.reports.latex import KEY_PATTERN, math_pieces

WORKING_TREE = "."


class _Declared(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def _checked_math(text: str | None) -> str | None:
    math_pieces(text or "")
    return text


class DeclaredRow(_Declared):
    system: str
    variant: str | None = None  # of a study
    name: str | None = None
    cite: str | None = Field(default=None, pattern=rf"^{KEY_PATTERN}(, ?{KEY_PATTERN})*$")
    group: str = ""
    source: str | dict[str, str] | None = Field(default=None, alias="from")  # in place of the columns' sources

    _math = field_validator("name", "group")(_checked_math)


class DeclaredTable(_Declared):
    caption: str = ""
    label: str | None = Field(default=None, pattern=f"^{KEY_PATTERN}$")
    columns: dict[str, str] = Field(default={"": WORKING_TREE}, min_length=1)  # each one's source, by its title
    metrics: dict[str, str] = {}  # each one's title, by its name
    rows: list[DeclaredRow] = []
    reference: str | None = None
    spread: Literal["sd", "interval", "none"] = "sd"
    parameters: bool = False
    wide: bool = True
    other_code: bool = False  # whether its rows may be from different versions of the code

    _math = field_validator("caption")(_checked_math)

    @field_validator("metrics", mode="before")
    @classmethod
    def _with_titles(cls, metrics: Any) -> Any:
        names = [metrics] if isinstance(metrics, str) else metrics
        if not isinstance(names, list | dict):
            return metrics
        if unknown := [name for name in map(str, names) if name not in TITLES]:
            raise ValueError(f"{unknown[0]} is no metric; choose from {', '.join(TITLES)}")
        return names if isinstance(names, dict) else {name: TITLES[name] for name in names}

    @model_validator(mode="after")
    def _goes_together(self) -> Self:
        for title in [*self.columns, *self.metrics.values()]:
            math_pieces(title)
        for row in self.rows:
            if isinstance(row.source, dict) and (unknown := row.source.keys() - self.columns.keys()):
                raise ValueError(f"the row {row.system} names the column {min(unknown)}, which `columns` lacks")
            if isinstance(row.source, str) and len(self.columns) > 1:
                example = ", ".join(f"{title}: ..." for title in self.columns)
                raise ValueError(f"the row {row.system} needs a source for each column, like from: {{{example}}}")
        return self

    def source_of(self, row: DeclaredRow, column: str) -> str | None:
        """Returns a row's source for a column, or None if the row's own sources leave that column out."""
        if isinstance(row.source, dict):
            return row.source.get(column)
        return row.source or self.columns[column]


def _rows(content: Any, where: str, path: Path) -> list[DeclaredRow]:
    """Reads a list of rows, or such lists under the titles of their groups."""
    rows: list[DeclaredRow] = []
    for group, entries in content.items() if isinstance(content, dict) else [("", content)]:
        if not isinstance(entries, list):
            raise DeadpanError(f"{path}: {where} must be a list, like [cuci, pcmnet], or a list for each group.")
        for entry in entries:
            values = entry if isinstance(entry, dict) else {"system": entry}
            rows.append(validated(DeclaredRow, {"group": group} | values, f"{where}.{len(rows) + 1}", str(path)))
    return rows


def read_tables(path: Path) -> dict[str, DeclaredTable]:
    """Reads the declared tables, by the stems of their files."""
    if not path.is_file():
        raise DeadpanError(f"{path} does not exist. Declare your tables in it; docs/paper.md has an example.")
    return declared_tables(read_yaml(path), path)


def declared_tables(content: dict[str, Any], path: Path) -> dict[str, DeclaredTable]:
    """Validates the tables that the file `path` declares."""
    tables: dict[str, DeclaredTable] = {}
    for key, values in content.items():
        name = str(key)
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII) or name.lower() in map(str.lower, tables):
            raise DeadpanError(f"{path}: {name!r} names a table's files. Use a new name of letters, digits, - and _.")
        if not isinstance(values, dict | None):
            raise DeadpanError(
                f"{path}: {name} is not a table. Write a table's name, and indent its settings under it."
            )
        settings = values or {}
        rows = _rows(settings.get("rows") or [], f"{name}.rows", path)
        tables[name] = validated(DeclaredTable, settings | {"rows": rows}, name, str(path))
    return tables
