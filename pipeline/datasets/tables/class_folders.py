"""A dataset without a table, whose paths say it all: `sarcastic/a.wav`, `train/neutral/b.txt`, `ann_angry_1.wav`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.clip_index import MEDIA_SUFFIXES, TRANSCRIPT_SUFFIXES, is_media
from pipeline.datasets.problems import first_few
from pipeline.datasets.read_options import Reading, option
from pipeline.datasets.tables.table import Contents, Report, Table, contents_of
from pipeline.messages.errors import DeadpanError

_NUMBERED = re.compile(r"(?!(?:class|label|level|cat|category|type|grade)[\W_]*\d)[^\W\d_]+[\W_]*\d+[mf]?|\d{3,}")
_MOODS = ("calm", "boredom", "bored", "anxiety", "anxious", "amused", "sleepy", "other")  # classes of emotion too
_PERSON = re.compile(r"(actor|actress|speaker|spk|subject|participant|person|talker)\b")

Level = dict[Path, str]  # each sample's folder at one depth


class ClassFolders(Table):
    """A sample is a clip; or, where there are no clips, a text file."""

    def __init__(self, folder: Path, files: list[Path], reading: Reading, task: str) -> None:
        super().__init__(folder / "(folders)", reading)
        self._task = task
        inside = [path for path in files if path.parent != folder or reading.name_pattern]
        clips = sorted((p for p in inside if is_media(p.name)), key=lambda p: -MEDIA_SUFFIXES.index(p.suffix.lower()))
        texts = [path for path in inside if path.suffix.lower() in TRANSCRIPT_SUFFIXES]
        self._samples = {path.with_suffix(""): path for path in clips or texts}  # a video, in place of its sound
        self._folders = {stem: stem.relative_to(folder).parts[:-1] for stem in sorted(self._samples)}
        self.files = [] if clips else texts

    def __str__(self) -> str:
        return str(self.path.parent)

    def _is_split(self, name: str) -> bool:
        return cells.parses(cells.split_parser(self.reading.split_names), name)

    def _levels(self) -> list[Level]:
        """Returns the depths at which the folders differ, apart from those of the splits."""
        kept = {stem: [name for name in parts if not self._is_split(name)] for stem, parts in self._folders.items()}
        depth = max(map(len, kept.values()), default=0)
        levels = [{stem: parts[n] for stem, parts in kept.items() if n < len(parts)} for n in range(depth)]
        return [level for level in levels if len(set(level.values())) > 1]

    @property
    def has_classes(self) -> bool:
        return bool(self._levels() or (self.reading.name_pattern and self._samples))

    def _is_class(self, name: str) -> bool:
        is_coded = name.lower() in map(str.lower, self.reading.codes)
        is_answer = cells.parses(cells.binary, name) or cells.parses(cells.sentiment, name)
        is_an_emotion = len(name) > 2 and any(word.startswith(name.lower()) for word in (*cells.EMOTIONS, *_MOODS))
        return is_coded or is_an_emotion or (is_answer and not (name.isdecimal() and "emotion" in self._task))

    def _are_speakers(self, level: Level) -> bool:
        names = {name.lower() for name in level.values()}
        are_numbered = all(_NUMBERED.fullmatch(name) or _PERSON.match(name.replace("_", " ")) for name in names)
        return are_numbered and not any(map(self._is_class, names))

    def _may_be_classes(self, level: Level) -> bool:
        """Whether these folders can be the task's classes. Only emotions are expected to have usual names."""
        names = list(set(level.values()))
        return "emotion" not in self._task or cells.mostly(lambda name: self._is_class(name) or len(name) == 1, names)

    def _columns(self) -> dict[str, Level]:
        """Names each level `label` or `speaker` where its folders' names show that, and else `folder_N`."""
        levels = {f"folder_{number}": level for number, level in enumerate(self._levels(), 1)}
        mapped = self.reading.mapped
        free = [name for name in levels if name not in mapped.values()]
        speakers = [name for name in free if self._are_speakers(levels[name])]
        others = [name for name in free if name not in speakers and self._may_be_classes(levels[name])]
        classes = [name for name in others if all(map(self._is_class, levels[name].values()))] or others
        in_pattern = re.findall(r"\{([^{}:]+)", (self.reading.name_pattern or "").lower())
        roles = {}
        if len(speakers) == 1 and "speaker" not in mapped:
            roles[speakers[0]] = "speaker"
        if len(classes) == 1 and "label" not in mapped and not {"label", self._task} & set(in_pattern):
            roles[classes[0]] = "label"
            names = sorted(set(levels[classes[0]].values()))
            if not any(map(self._is_class, names)):
                self.notes.append(
                    f"The folders {first_few(names)} are taken for classes. If they are speakers, give "
                    f"--column speaker={classes[0]}, and take the labels from the files' names with --name-pattern."
                )
        elif self._task and levels and "label" not in mapped and not in_pattern:
            raise self._no_classes(levels, classes or free or list(levels))
        return {roles.get(name, name): level for name, level in levels.items()}

    def _no_classes(self, levels: dict[str, Level], candidates: list[str]) -> DeadpanError:
        level = levels[candidates[-1]]
        if len(candidates) > 1 and not self._are_speakers(level):
            return DeadpanError(
                f"{self}: the folders at several depths could be the classes: {', '.join(candidates)}, from the top. "
                f"Say which, as in --column label={candidates[-1]}."
            )
        kind = "look like speakers, and not like" if self._are_speakers(level) else "are not known to be"
        names = [re.split(r"([\W_]+)", stem.name) for stem in level]
        example = names[0]
        alike = [pieces for pieces in names if len(pieces) == len(example)]
        varying = [n for n in range(0, len(example), 2) if len({pieces[n] for pieces in alike}) > 1]
        marked = ["{label}" if n in varying[:1] else piece if n % 2 else "*" for n, piece in enumerate(example)]
        pattern = "".join(marked) if varying and len(example) > 1 else "{label:1}*"
        return DeadpanError(
            f"{self}: the folders {first_few(sorted(set(level.values())))} {kind} classes of {self._task}. If names "
            f"like {''.join(example)} hold the class, put {{label}} in its place, as in "
            f"{option('name-pattern', pattern)}. If the folders are the classes, give --column label={candidates[-1]}."
        )

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        columns = self._columns()
        are_unique = len({stem.name for stem in self._folders}) == len(self._folders)
        for stem, parts in self._folders.items():
            path = self._samples[stem]
            record: dict[str, Any] = {"id": stem.name if are_unique else "_".join([*parts, stem.name]), "text": None}
            record |= {name: level.get(stem) for name, level in columns.items()}
            if is_media(path.name):
                record["clip"] = path.relative_to(self.path.parent).as_posix()
            else:
                file = Table(path, self.reading)
                record["text"] = file.text()
                self.notes += file.notes
            if splits := [part for part in parts if self._is_split(part)]:
                record["split"] = splits[-1]
            yield str(path), record

    def names(self, wanted: Iterable[str]) -> set[str]:
        return {"id", "text", "label"} & set(wanted)

    def contents(self, wanted: Iterable[str], report: Report) -> Contents:
        return contents_of(str(self), self._records(), report)
