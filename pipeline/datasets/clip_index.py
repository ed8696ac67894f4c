"""Finding a sample's clip among a dataset's files."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from pipeline.datasets import cells

VIDEO_SUFFIXES = (
    *(".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".ts", ".wmv", ".flv", ".ogv"),
    *(".mts", ".m2ts", ".3gp", ".3g2"),
)
MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, ".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aiff", ".wma", ".amr")


def is_media(name: object) -> bool:
    return str(name).strip().lower().endswith(MEDIA_SUFFIXES)


def split_named_in(name: str) -> str | None:
    """As in `dev_sent_emo.csv`, `TrainClips` or `output_repeated_splits_test`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = {cells.split(word) for word in words if cells.parses(cells.split, word)}
    return found.pop() if len(found) == 1 else None


def _spelling(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _unpadded(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name)


def _endings(path: PurePosixPath) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    return [_spelling("/".join(path.parts[start:])) for start in range(len(path.parts))]


def _without_suffix(path: PurePosixPath) -> PurePosixPath:
    """ELAN's exports name the annotation file, whose recording has its name."""
    return path.with_suffix("") if is_media(path.name) or path.suffix.lower() == ".eaf" else path


def _as_path(cell: str) -> PurePosixPath:
    """Of a path from any system, or of a URL, such as Label Studio's `/data/local-files/?d=audio/a%20b.wav`."""
    name = cell.strip().replace("\\", "/")
    if "://" in name or name.startswith("/data/"):
        address, _, query = name.partition("?")
        name = unquote(query.removeprefix("d=") if query.startswith("d=") else address)
    return PurePosixPath(name)


class ClipIndex:
    """Its answers are paths from the dataset's folder."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self.folder = folder
        self.doubts: dict[str, None] = {}
        self.paths = [PurePosixPath(file.relative_to(folder).as_posix()) for file in files if is_media(file.name)]
        self._split_of = {parent: split_named_in(str(parent)) for parent in {path.parent for path in self.paths}}
        self._by_ending: dict[str, list[PurePosixPath]] = defaultdict(list)  # without the suffix
        self._by_unpadded: dict[str, list[PurePosixPath]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._asked_for: dict[str, set[str]] = defaultdict(set)  # a table's names, by their unpadded endings
        for path in self.paths:
            self._by_path[_spelling(str(path)).casefold()].append(str(path))
            for ending in _endings(path.with_suffix("")):
                self._by_ending[ending].append(path)
                self._by_unpadded[_unpadded(ending)].append(path)

    def expect(self, names: Iterable[str]) -> None:
        """All the names that a table will ask for. A loose match counts only if it fits no other of them."""
        for name in set(names):
            path = _without_suffix(_as_path(name))
            for ending in _endings(path):
                self._asked_for[_unpadded(ending)].add(str(path))

    @cached_property
    def _names_restart(self) -> bool:
        """Whether the splits' folders number their clips anew."""
        return any(len({self._split_of[p.parent] for p in paths} - {None}) > 1 for paths in self._by_ending.values())

    def _is_unique(self, ending: str) -> bool:
        return len(self._asked_for.get(_unpadded(ending), ())) < 2

    def candidates(self, name: str, split: str | None = None, only_its_split: bool = False) -> list[PurePosixPath]:
        """The files with this name, or with it but for leading zeros. Those in the split's folder come alone."""
        name = _spelling(name)
        paths = self._by_ending.get(name, [])
        if not paths and self._is_unique(name):
            paths = self._by_unpadded.get(_unpadded(name), [])
        if only_its_split or (split and self._names_restart):
            paths = [path for path in paths if self._split_of[path.parent] in (None, split)]
        return [path for path in paths if split and self._split_of[path.parent] == split] or paths

    def _choose(self, paths: list[PurePosixPath]) -> str | None:
        """A video before a sound. Of different files with one name, none."""
        if not paths:
            return None
        suffix = min((path.suffix.lower() for path in paths), key=MEDIA_SUFFIXES.index)
        first, *others = (path for path in paths if path.suffix.lower() == suffix)
        for other in others:
            if not filecmp.cmp(self.folder / first, self.folder / other, shallow=False):
                self.doubts[f"{first} and {other}"] = None
                return None
        return str(first)

    def named(self, *stems: str, split: str | None = None, only_its_split: bool = False) -> str | None:
        """A clip with one of these names, in any subfolder and any container."""
        found = (self.candidates(stem, split, only_its_split) for stem in stems)
        return self._choose(next(filter(None, found), []))

    def knows(self, cell: str) -> bool:
        name = _without_suffix(_as_path(cell)).name
        return _unpadded(_spelling(name)) in self._by_unpadded

    def _by_its_ending(self, name: PurePosixPath, split: str | None, only_its_split: bool) -> str | None:
        """For a bare name, or a path from another machine: the file that shares the longest ending with it."""
        stem = _without_suffix(name)
        endings = [ending for ending in _endings(stem) if ending == str(stem) or self._is_unique(ending)]
        if endings and re.match(r"[0-9a-f]{8}-.", stem.name):  # Label Studio's prefix for an upload
            endings.append(stem.name[9:])
        if split_in_path := split_named_in(name.parent.name):
            split = split_in_path
            only_its_split = True
        for ending in endings:
            paths = self.candidates(ending, split, only_its_split)
            if paths := [path for path in paths if not is_media(name) or path.suffix.lower() == name.suffix.lower()]:
                return self._choose(paths)
        return None

    def written(self, cell: str, table: Path, split: str | None, only_its_split: bool) -> str:
        """The file that a cell means: a path from the table's folder or from the dataset's, or else by its ending."""
        name = _as_path(cell)
        places = [str(table.parent.relative_to(self.folder).as_posix() / name), str(name)]
        for place in places:
            if os.path.isfile(self.folder / place):  # noqa: PTH113 (a cell may be too long for a name)
                return place
        for place in places:
            if len(alike := self._by_path.get(_spelling(place).casefold(), [])) == 1:
                return alike[0]
        for meant in map(PurePosixPath, places if len(name.parts) > 1 else ()):
            if meant.parent in self._split_of:  # its folder is here, so a file of its name elsewhere is another
                paths = self.candidates(str(_without_suffix(meant)))
                return self._choose([path for path in paths if path.parent == meant.parent]) or str(meant)
        return self._by_its_ending(name, split, only_its_split) or places[0]
