"""What a reader is given: a dataset's tables, with a record of which of their columns were used."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pipeline.datasets.cells import SPREADSHEET_ERRORS, split_parser
from pipeline.datasets.clip_index import ClipIndex, TranscriptIndex
from pipeline.datasets.description import DESCRIPTION, described_folder, folders_above, read_description
from pipeline.datasets.problems import Problems
from pipeline.datasets.read_options import NO_COLUMN, Reading, ReadingParams
from pipeline.datasets.tables import TABLE_SUFFIXES, open_tables
from pipeline.datasets.tables.column_names import known_names
from pipeline.datasets.tables.dialogue_cells import join_parallel_files
from pipeline.datasets.tables.parquet_table import join_shards
from pipeline.datasets.tables.table import Contents, Row, Table
from pipeline.datasets.tables.tiers import TIER_SUFFIXES
from pipeline.messages.errors import DeadpanError, shortened
from pipeline.schema.sample import Sample
from pipeline.storage.characters import clean
from pipeline.storage.tensors import Arrays

WordFeatures = dict[str, Arrays]  # id -> modality -> words x width


@dataclass
class Corpus:
    """What a reader returns."""

    samples: list[Sample]
    protocol: str = "kfold"  # the one that the dataset comes with
    benchmark: str | None = None  # its key among the published figures, if this is the whole dataset
    released: WordFeatures = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    synthetic: bool = False
    split_is_ours: bool = False
    borrows_valence: bool = False  # from MUStARD++'s table, by id
    columns: list[str] = field(default_factory=list)  # in words: what was taken for what
    unused: list[str] = field(default_factory=list)  # in words: the columns, sheets and files that were not
    headers: set[str] = field(default_factory=set)  # the normalised names of its tables' columns
    stated: Reading = field(default_factory=Reading)  # by the description, the params or the options
    reading: Reading = field(default_factory=Reading)  # the stated settings, and those that were guessed


MAX_DEPTH = 4


class DatasetFolder:
    """The files of a dataset. `path` is its folder, or the one annotation file in it that is to be read."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DeadpanError(f"{path} does not exist. Put the dataset there, or link to it, or correct the name.")
        self.folder = path.parent if path.is_file() else path
        self.chosen = path if path.is_file() else None
        self.used_files: set[Path] = set()

    @cached_property
    def files(self) -> list[Path]:
        """All but hidden files, and the litter of macOS and Office."""
        found = []
        for parent, folders, names in os.walk(self.folder, followlinks=True):
            is_deepest = len(Path(parent).relative_to(self.folder).parts) >= MAX_DEPTH
            folders[:] = [] if is_deepest else sorted(f for f in folders if f != "__MACOSX" and not f.startswith("."))
            found += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        return found

    def find(self, name: str, near: Path | None = None) -> Path | None:
        """Returns the file with this lower-case name, in any subfolder. One beside `near` comes first."""
        matches = [path for path in self.files if path.name.lower() == name]
        beside = [path for path in matches if near and path.parent == near.parent]
        if found := next(iter(beside or matches), None):
            self.used_files.add(found)
        return found

    def require(self, name: str) -> Path:
        if found := self.find(name):
            return found
        raise DeadpanError(f"{self.folder / name} does not exist. Put it there, or correct data.format.")


T = TypeVar("T")

SYNTHETIC_MARKER = "SYNTHETIC.md"
SHARE_FOUND = 0.9  # of a table's clips, for a folder above it to be that of its dataset


@dataclass
class ColumnMapping:
    """What was made of one table."""

    headers: dict[str, str]  # as they are written, by their normalised names
    roles: dict[str, str] = field(default_factory=dict)  # the names of the columns that a general rule took, by role
    written: frozenset[str] = frozenset()  # the names of the columns that the file itself has


class Source(DatasetFolder):
    """A dataset while it is read. `reading` goes on top of the folder's description."""

    def __init__(
        self, path: Path, task: str, reading: ReadingParams | None = None, keep_unlabelled: bool = False
    ) -> None:
        super().__init__(path)
        self.task = task  # what a column called `label` means
        self.given = Reading(**reading.stated()) if reading else Reading()
        self.description = read_description(path)
        self.root = described_folder(path) or self.folder  # in which clips and transcripts are looked for
        self.reading = self._described().overridden(self.given.stated())
        self.split_parser = split_parser(self.reading.split_names)
        self.guessed: dict[str, Any] = {}  # settings that nobody stated, by name
        self.keep_unlabelled = keep_unlabelled  # every row is a sample, with or without a label
        self.keep_untranscribed = False  # a clip in a class's folder is a sample without its words
        self.problems = Problems(path)
        self.notes: list[str] = []
        self.used_tables: dict[Table, ColumnMapping] = {}
        self.columns_read: set[str] = set()
        self.pickle: Any = None  # of released features, once it is loaded
        self._frame_rates: dict[str, float | None] = {}
        self._opened: dict[Path, list[Table]] = {}

    def _described(self) -> Reading:
        if not self.description:
            return Reading()
        self.used_files.add(self.root / DESCRIPTION)
        reading = self.description.reading_for(self.task)
        is_a_part = self.chosen or self.root != self.folder
        return reading.overridden({"files": []}) if is_a_part else reading

    @cached_property
    def _files_under_root(self) -> list[Path]:
        return self.files if self.root == self.folder else DatasetFolder(self.root).files

    @cached_property
    def clips(self) -> ClipIndex:
        return ClipIndex(self.folder, self._files_under_root)

    @cached_property
    def transcripts(self) -> TranscriptIndex:
        named = self.reading.transcripts
        files = [] if named == NO_COLUMN else self._files_under_root
        if named and files:
            if not (self.root / named).exists():
                raise DeadpanError(f"--transcripts is {named}, which is not in {self.root}. Correct it.")
            files = DatasetFolder(self.root / named).files if (self.root / named).is_dir() else []
        index = TranscriptIndex(self.root, [path for path in files if path not in self.used_files], self.clips)
        if named and (self.root / named).is_file():
            index.read_list(self._text_of(self.root / named))
        return index

    def _text_of(self, path: Path) -> str:
        file = Table(path, self.reading)
        text = file.text()
        self.used_files.add(path)
        self.notes += file.notes
        return text

    def transcript_in(self, path: Path) -> str:
        return clean(self._text_of(path))

    def look_above_for(self, clips: list[str]) -> None:
        """Finds the clips of `Labels/a.csv` in `Audio/`, where the table is named without its dataset's folder.

        A folder that has a table of its own is another dataset, whose clips may well have the same names.
        """
        if not self.chosen or not clips or self.clips.paths or self.root != self.folder:
            return
        for parent in folders_above(self.folder)[:2]:
            files = DatasetFolder(parent).files
            tables = (path for path in files if path.suffix.lower() in TABLE_SUFFIXES[:3] and path.parent != parent)
            taken = {path.parent for path in tables}
            files = [path for path in files if taken.isdisjoint(path.parents)]
            index = ClipIndex(self.folder, files)
            if sum(map(index.knows, clips)) >= SHARE_FOUND * len(clips):
                self.root = parent
                self._files_under_root = files
                self.clips = index
                self.notes.append(f"The clips of {self.chosen.name} are found in {parent}.")
                return

    def frame_rate(self, clip: str | None) -> float | None:
        """Returns the rate at which a table's times count frames: the stated one, or else that of this video."""
        if self.reading.frame_rate or not clip:
            return self.reading.frame_rate
        if clip not in self._frame_rates:
            from pipeline.media.decoding import opened, picture_stream

            rate = None
            with suppress(DeadpanError), opened(self.folder / clip) as file:
                picture = picture_stream(file)
                rate = float(picture.guessed_rate) if picture and picture.guessed_rate else None
            self._frame_rates[clip] = rate
            if rate:
                self.notes.append(
                    f"The times count frames, and are read at the video's own {rate:.5g} a second. If they were "
                    "counted at another rate, give it with --frame-rate."
                )
        return self._frame_rates[clip]

    @property
    def synthetic(self) -> bool:
        return (self.folder / SYNTHETIC_MARKER).exists()

    def name(self, file: Path | Table) -> str:
        """Returns its name as `data.files` has it."""
        if isinstance(file, Table):
            return self.name(file.path) + (f"#{file.sheet}" if file.sheet else "")
        return file.relative_to(self.folder).as_posix()

    def annotations(self, *suffixes: str) -> list[Path]:
        """Returns the files that may be the dataset's main file."""
        paths = [self.chosen] if self.chosen else self.files
        if named := self.reading.files:
            paths = [path for path in paths if any(f"{name}#".startswith(f"{self.name(path)}#") for name in named)]
        return [path for path in paths if path.suffix.lower() in suffixes]

    def open(self, path: Path) -> list[Table]:
        if path not in self._opened:
            self._opened[path] = open_tables(path, self.reading)
        return self._opened[path]

    @cached_property
    def _main_tables(self) -> list[Table]:
        """The tables that may be the dataset.

        Most text files are no tables, and most files of tiers only time a clip's words, so these must be named.
        """
        suffixes = {*TABLE_SUFFIXES} - {*TIER_SUFFIXES}
        if self.chosen or self.reading.files:
            named_suffixes = {Path(name).suffix.lower() for name in self.reading.files if "#" not in name}
            suffixes = {*TABLE_SUFFIXES, ".txt", *named_suffixes} - {".p", ".pkl", ".pickle"}
        found = [table for path in self.annotations(*suffixes) for table in self.open(path)]
        if named := set(self.reading.files):
            found = [table for table in found if named & {self.name(table), self.name(table.path)}]
        return join_parallel_files(join_shards(found), known_names(self.task, self.reading.mapped), self.reading)

    def tables(self, *columns: str, at_least: int = 2) -> list[Table]:
        """Returns the main tables with some of these columns, so that one missing column is reported as such."""
        return [table for table in self._main_tables if not at_least or len(table.names(columns)) >= at_least]

    def the_one(self, tables: list[Table], wanted: str) -> Table:
        if len(tables) == 1:
            return tables[0]
        if not tables:
            raise DeadpanError(f"{self.folder} has no table with {wanted}. Add it, or correct data.format.")
        raise DeadpanError(
            f"{self.folder} has several tables that could be the dataset: "
            f"{', '.join(shortened(list(map(self.name, tables))))}. "
            "Name the one, or those that together make it up, in data.files or with --file."
        )

    def contents(self, table: Table, wanted: Iterable[str]) -> Contents:
        contents = table.contents(set(wanted), self.problems.add)
        self.notes += table.notes
        self.used_files.update(table.files)
        self.used_tables[table] = ColumnMapping(contents.headers, written=frozenset(contents.headers))
        return contents

    def report_missing(self, contents: Contents, missing: list[str], remedy: str) -> None:
        self.problems.add(
            contents.where,
            f"missing {'columns' if len(missing) > 1 else 'column'} {', '.join(missing)}; "
            f"the columns found are {', '.join(filter(None, contents.headers))[:500] or 'none'}; {remedy}",
        )

    def rows(self, table: Table, required: Sequence[str]) -> list[Row]:
        """Reads a table of a published layout. A missing column ends the reading."""
        contents = self.contents(table, required)
        if missing := [name for name in required if name not in contents.headers]:
            self.report_missing(contents, missing, "add or rename columns, or set data.format=table")
            self.problems.raise_any()
        self.columns_read.update(required)
        return contents.rows

    def parse(self, row: Row, column: str, parser: Callable[[Any], T], required: bool = True) -> T | None:
        """Returns a cell's value. What the parser refuses is noted as a problem, and reading goes on."""
        name = row.names.get(column, column)
        self.columns_read.add(name)
        if row.is_empty(column):
            if required:
                self.problems.add(row.where, f"`{name}` is empty; fill it in or remove the sample")
            return None
        try:
            value = parser(row.cells[column])
            pieces = value if isinstance(value, list) else [row.cells[column]]
            if any(str(piece).strip() in SPREADSHEET_ERRORS for piece in pieces):
                raise ValueError(
                    "that is a spreadsheet's error; type it again, after an apostrophe if it starts with = or -"
                )
            return value
        except ValueError as error:
            self.problems.add(row.where, f"`{name}` is {str(row.cells[column])[:80]!r}: {error}")
            return None
