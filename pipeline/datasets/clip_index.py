"""Finding a sample's clip among a dataset's files."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from pipeline.datasets import cells

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".ts", ".wmv", ".flv", ".ogv")
MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, ".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".aiff", ".wma")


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


class ClipIndex:
    """Its answers are paths from the dataset's folder."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self.folder, self.doubts = folder, dict[str, None]()
        self._by_stem: dict[str, list[PurePosixPath]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        for path in (PurePosixPath(file.relative_to(folder).as_posix()) for file in files if is_media(file.name)):
            self._by_path[_spelling(str(path)).casefold()].append(str(path))
            for stem in (path.stem, f"{path.parent.name}/{path.stem}"):
                self._by_stem[_spelling(stem)].append(path)

    def _choose(self, paths: list[PurePosixPath], split: str | None, only_its_split: bool) -> str | None:
        """Of several with one name: that in the folder of the sample's split, and a video before a sound."""
        splits = {path: split_named_in(str(path.parent)) for path in paths}
        if only_its_split:
            paths = [path for path in paths if splits[path] in (None, split)]
        paths = [path for path in paths if split and splits[path] == split] or paths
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
        found = (self._by_stem.get(_spelling(stem)) for stem in stems)
        return self._choose(next(filter(None, found), []), split, only_its_split)

    def written(self, cell: str, table: Path, split: str | None, only_its_split: bool) -> str:
        """The file that a cell means: a path from the table's folder or from the dataset's, or a bare name."""
        name = PurePosixPath(cell.strip().replace("\\", "/"))
        places = [str(table.parent.relative_to(self.folder).as_posix() / name), str(name)]
        for place in places:
            if os.path.isfile(self.folder / place):  # noqa: PTH113 (a cell may be too long for a name)
                return place
        for place in places:
            if len(alike := self._by_path.get(_spelling(place).casefold(), [])) == 1:
                return alike[0]
        paths = (
            self._by_stem.get(_spelling(name.stem if is_media(name) else name.name), []) if len(name.parts) == 1 else []
        )
        paths = [path for path in paths if not is_media(name) or path.suffix.lower() == name.suffix.lower()]
        return self._choose(paths, split, only_its_split) or places[0]
