"""A folder for each class, and no table: `sarcastic/a.wav`, or `train/neutral/b.txt`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.clip_index import MEDIA_SUFFIXES, is_media
from pipeline.datasets.tables.table import Contents, Report, Table, check_size, contents_of
from pipeline.storage.characters import read_text

TRANSCRIPT_SUFFIXES = (".txt", ".lab")


def _is_class(name: str) -> bool:
    return name.lower() in cells.EMOTIONS or cells.parses(cells.binary, name) or cells.parses(cells.sentiment, name)


class ClassFolders(Table):
    """A sample is a clip, whose words may be in a text file of its name; or, where there are no clips, a text file."""

    def __init__(self, folder: Path, files: list[Path], encoding: str) -> None:
        super().__init__(folder / "(folders)", encoding)
        inside = [path for path in files if path.parent != folder]
        self._texts = {path.with_suffix(""): path for path in inside if path.suffix.lower() in TRANSCRIPT_SUFFIXES}
        clips = sorted((p for p in inside if is_media(p.name)), key=lambda p: -MEDIA_SUFFIXES.index(p.suffix.lower()))
        self._clips = {path.with_suffix(""): path for path in clips}  # a video, in place of its sound
        self._folders = {stem: stem.relative_to(folder).parts[:-1] for stem in sorted(self._clips or self._texts)}
        self.files = [self._texts[stem] for stem in self._folders if stem in self._texts]

    def __str__(self) -> str:
        return str(self.path.parent)

    def _levels(self) -> list[dict[Path, str]]:
        """For each depth at which the folders differ, each sample's folder. Those of the splits are left out."""
        kept = {stem: [f for f in parts if not cells.parses(cells.split, f)] for stem, parts in self._folders.items()}
        depth = max(map(len, kept.values()), default=0)
        levels = [{stem: parts[n] for stem, parts in kept.items() if n < len(parts)} for n in range(depth)]
        return [level for level in levels if len(set(level.values())) > 1]

    @property
    def has_classes(self) -> bool:
        return bool(self._levels())

    def _columns(self) -> dict[str, dict[Path, str]]:
        levels = self._levels()
        named = [level for level in levels if all(map(_is_class, set(level.values())))] or levels
        return {
            "label" if len(named) == 1 and level is named[0] else f"folder_{number}": level
            for number, level in enumerate(levels, 1)
        }

    def _text(self, stem: Path) -> str | None:
        if not (path := self._texts.get(stem)):
            return None
        check_size(path, path.stat().st_size)
        return read_text(path, self.encoding, self.notes)

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        folder = self.path.parent
        columns = self._columns()
        are_unique = len({stem.name for stem in self._folders}) == len(self._folders)
        for stem, parts in self._folders.items():
            clip = self._clips.get(stem)
            record: dict[str, Any] = {"id": stem.name if are_unique else "_".join([*parts, stem.name])}
            record["text"] = self._text(stem)
            record |= {name: level.get(stem) for name, level in columns.items()}
            if clip:
                record["clip"] = clip.relative_to(folder).as_posix()
            if splits := [part for part in parts if cells.parses(cells.split, part)]:
                record["split"] = splits[-1]
            yield str(clip or self._texts[stem]), record

    def names(self, wanted: Iterable[str]) -> set[str]:
        return {"id", "text", "label"} & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        return contents_of(str(self), self._records(), report)
