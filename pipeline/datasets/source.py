"""What a reader is given and what it returns."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pipeline.datasets.tables import TABLE_SUFFIXES, Row, Table, open_table
from pipeline.runtime.errors import DeadpanError, listing
from pipeline.storage.manifest import Sample

T = TypeVar("T")

SYNTHETIC_MARKER = "SYNTHETIC.md"
MAX_DEPTH = 4
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".ts", ".wmv", ".flv", ".ogv")
MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, ".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aiff", ".wma")


@dataclass
class Corpus:
    samples: list[Sample]
    protocol: str = "kfold"  # the dataset's own
    benchmark: str | None = None  # its key among the published figures, if this is the whole dataset
    released: dict[str, Any] = field(default_factory=dict)  # id -> {"audio": W x D, "video": W x D}
    notes: list[str] = field(default_factory=list)
    synthetic: bool = False
    split_is_ours: bool = False
    borrows_valence: bool = False  # from MUStARD++'s table, by id


class Source:
    """A dataset's files, and the problems met while reading them."""

    def __init__(self, path: Path, task: str) -> None:
        if not path.exists():
            raise DeadpanError(f"{path} does not exist. Put the dataset there, or link to it, or correct the name.")
        self.folder = path.parent if path.is_file() else path
        self.chosen = path if path.is_file() else None
        self.task = task  # what a column called `label` means
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.columns_read: set[str] = set()
        self._missing: set[str] = set()
        self._first_seen: dict[str, str] = {}

    @cached_property
    def files(self) -> list[Path]:
        found = []
        for parent, folders, names in os.walk(self.folder, followlinks=True):
            deep = len(Path(parent).relative_to(self.folder).parts) >= MAX_DEPTH
            folders[:] = [] if deep else sorted(f for f in folders if f != "__MACOSX" and not f.startswith("."))
            found += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        return found

    @property
    def synthetic(self) -> bool:
        return (self.folder / SYNTHETIC_MARKER).exists()

    def annotations(self, *suffixes: str) -> list[Path]:
        """The files that may be the dataset's main file."""
        return [path for path in ([self.chosen] if self.chosen else self.files) if path.suffix.lower() in suffixes]

    def find(self, name: str) -> Path | None:
        return next((path for path in self.files if path.name.lower() == name), None)

    def require(self, name: str) -> Path:
        if found := self.find(name):
            return found
        raise DeadpanError(f"{self.folder / name} does not exist. Put it there, or correct data.format.")

    def tables(self, *columns: str, at_least: int = 2) -> list[Table]:
        """The main tables that have some of these columns, so that one missing column is reported as such."""
        opened = (open_table(path) for path in self.annotations(*TABLE_SUFFIXES))
        return [table for table in opened if table.count_columns(columns) >= at_least]

    def the_one(self, tables: list[Table], wanted: str) -> Table:
        if len(tables) == 1:
            return tables[0]
        if not tables:
            raise DeadpanError(f"{self.folder} has no table with {wanted}. Add it, or correct data.format.")
        names = ", ".join(str(table.path.relative_to(self.folder)) for table in tables)
        raise DeadpanError(f"{self.folder} has several tables that could be the dataset: {names}. Keep one there.")

    @cached_property
    def _clips(self) -> dict[str, str]:
        media = [path for path in self.files if path.suffix.lower() in MEDIA_SUFFIXES]
        clips: dict[str, str] = {}
        for path in sorted(media, key=lambda path: MEDIA_SUFFIXES.index(path.suffix.lower())):
            for name in (path.stem, f"{path.parent.name}/{path.stem}"):
                clips.setdefault(name, path.relative_to(self.folder).as_posix())
        return clips

    def clip(self, *stems: str) -> str | None:
        """A clip with one of these names, in any subfolder and any container."""
        return next((self._clips[stem] for stem in stems if stem in self._clips), None)

    def problem(self, where: str, cause: str) -> None:
        self.problems.append(f"{where}: {cause}")

    def parse(self, row: Row, column: str, parser: Callable[[Any], T], required: bool = True) -> T | None:
        """A cell's value. What the parser refuses is noted as a problem, and reading goes on."""
        self.columns_read.add(column)
        if row.is_empty(column):
            if required and column not in self._missing:
                self.problem(row.where, f"`{column}` is empty; fill it in or remove the sample")
            return None
        try:
            return parser(row.cells[column])
        except ValueError as error:
            self.problem(row.where, f"`{column}` is {str(row.cells[column])[:80]!r}: {error}")
            return None

    def rows(
        self, table: Table, required: Sequence[str], aliases: dict[str, str] | None = None, go_on: bool = False
    ) -> list[Row]:
        """A missing column ends the reading, unless the reader can `go_on` to find the other problems too."""
        header, names, rows = table.rows(list(required), aliases or {}, self.problem)
        if missing := [name for name in required if name not in names]:
            self._missing.update(missing)
            self.problem(
                header,
                f"missing {'columns' if len(missing) > 1 else 'column'} {', '.join(missing)}; "
                f"the columns found are {', '.join(filter(None, names)) or 'none'}; add or rename columns",
            )
            if not go_on:
                self.raise_problems()
        return rows

    def claim(self, id_: str, where: str) -> None:
        if id_ in self._first_seen:
            self.problem(where, f"duplicate id {id_!r}, first at {self._first_seen[id_]}; give each sample its own")
        elif id_:
            self._first_seen[id_] = where

    def raise_problems(self) -> None:
        if problems := self.problems:
            count = f"{len(problems)} problems" if len(problems) > 1 else "1 problem"
            raise DeadpanError(listing(f"{count} in {self.chosen or self.folder}:", problems))
