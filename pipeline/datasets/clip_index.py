"""Finding a sample's clip and its transcript among a dataset's files."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from pipeline.datasets.cells import split_named_in
from pipeline.datasets.read_options import option
from pipeline.messages.errors import DeadpanError
from pipeline.storage.characters import clean

VIDEO_SUFFIXES = (
    *(".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".ts", ".wmv", ".flv", ".ogv"),
    *(".mts", ".m2ts", ".3gp", ".3g2"),
)
MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, ".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aiff", ".wma", ".amr")
TRANSCRIPT_SUFFIXES = (".txt", ".lab")


def is_media(name: object) -> bool:
    return str(name).strip().lower().endswith(MEDIA_SUFFIXES)


def _spelling(name: str) -> str:
    """Joins each accent to its letter, which macOS stores apart."""
    return unicodedata.normalize("NFC", name)


def _unpadded(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name)


def _endings(path: PurePosixPath) -> list[str]:
    """Returns `a/b/c`, `b/c` and `c` for `a/b/c`."""
    return [_spelling("/".join(path.parts[start:])) for start in range(len(path.parts))]


def _without_suffix(path: PurePosixPath) -> PurePosixPath:
    """Takes off a clip's suffix; or `.eaf`, since ELAN's exports name the annotation file for its recording."""
    return path.with_suffix("") if is_media(path.name) or path.suffix.lower() == ".eaf" else path


def _as_path(cell: str) -> PurePosixPath:
    """Reads a path from any system, or a URL, such as Label Studio's `/data/local-files/?d=audio/a%20b.wav`."""
    name = cell.strip().replace("\\", "/")
    if "://" in name or name.startswith("/data/"):
        address, _, query = name.partition("?")
        name = unquote(query.removeprefix("d=") if query.startswith("d=") else address)
    return PurePosixPath(name)


def clip_stem(name: str) -> str:
    """Returns a clip's name without its folders and its suffix."""
    return _spelling(_without_suffix(_as_path(name)).name)


class ClipIndex:
    """Finds clips by their names. Its answers are paths from `folder`."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self.folder = folder
        self.doubts: dict[str, None] = {}
        self.paths = [
            PurePosixPath(*Path(os.path.relpath(file, folder)).parts) for file in files if is_media(file.name)
        ]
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
        """Takes note of all the names that a table will ask for. A loose match must fit no other of them."""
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
        """Returns the files with this name, leading zeros aside. If some are in the split's folder, only those."""
        name = _spelling(name)
        paths = self._by_ending.get(name, [])
        if not paths and self._is_unique(name):
            paths = self._by_unpadded.get(_unpadded(name), [])
        if only_its_split or (split and self._names_restart):
            paths = [path for path in paths if self._split_of[path.parent] in (None, split)]
        return [path for path in paths if split and self._split_of[path.parent] == split] or paths

    def _choose(self, paths: list[PurePosixPath]) -> str | None:
        """Prefers a video to a sound. Of different files with one name, it takes none."""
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
        """Finds a clip with one of these names, in any subfolder and any container."""
        found = (self.candidates(stem, split, only_its_split) for stem in stems)
        return self._choose(next(filter(None, found), []))

    def knows(self, cell: str) -> bool:
        return _unpadded(clip_stem(cell)) in self._by_unpadded

    def _by_its_ending(self, name: PurePosixPath, split: str | None, only_its_split: bool) -> str | None:
        """Finds the file that shares the longest ending with a bare name, or with a path from another machine."""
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
        """Finds the file that a cell means: from the table's folder, from the dataset's, or else by its ending."""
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


class TranscriptIndex:
    """Finds the text file that has a clip's name, beside the clip or in another folder under `root`."""

    def __init__(self, root: Path, files: list[Path], clips: ClipIndex) -> None:
        self._root = root
        self._clips = clips
        self.lines: dict[str, str] = {}  # the texts by `clip_stem`, where one file lists them all
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            if path.suffix.lower() in TRANSCRIPT_SUFFIXES:
                self._by_name[clip_stem(path.stem)].append(path)

    def __bool__(self) -> bool:
        return bool(self._by_name or self.lines)

    def read_list(self, text: str) -> None:
        """Takes the transcripts from a text with a line for each clip: its name, and then its words."""
        for name, words in re.findall(r"(?m)^[ \t]*([^\s|,;]+)[ \t|,;]+(.*)", text):
            self.lines[clip_stem(name)] = clean(words)

    def at(self, cell: str) -> Path | None:
        """Returns the text file that a cell names by the end of its path, if there is just one."""
        named = _as_path(cell)
        paths = [
            path
            for path in self._by_name.get(clip_stem(named.stem), [])
            if path.parts[-len(named.parts) :] == named.parts
        ]
        return paths[0] if len(paths) == 1 else None

    def find(self, clip: str) -> Path | None:
        """Finds the transcript for a path that `ClipIndex` gave, or for a sample's id."""
        name = clip_stem(clip)
        folder = Path(os.path.normpath(self._clips.folder / clip)).parent

        def nearness(path: Path) -> int:
            """Counts the folders above it that have the names of those above the clip."""
            pairs = zip(reversed(path.parent.parts), reversed(folder.parts), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        paths = self._by_name.get(name, [])
        suffixes = [other.suffix for other in self._clips.candidates(name)]
        if len(set(suffixes)) < len(suffixes):  # each folder numbers its clips anew
            paths = [path for path in paths if nearness(path)]
        nearest = max(map(nearness, paths), default=0)
        paths = [path for path in paths if nearness(path) == nearest]
        if len(folders := sorted({os.path.relpath(path.parent, self._root) for path in paths})) > 1:
            raise DeadpanError(
                f"{name} has a text file in both {folders[0]} and {folders[1]}. Say which folder has the transcripts, "
                f"as in {option('transcripts', folders[0])}."
            )
        return min(paths, key=lambda path: TRANSCRIPT_SUFFIXES.index(path.suffix.lower()), default=None)
