"""Inferring how a table's columns make up its clips' names, as in `sea1_ep3_utt2.mp4`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, permutations, product

from pipeline.datasets import cells
from pipeline.datasets.corpora.own_table.derived_columns import filled_in
from pipeline.datasets.corpora.own_table.rows import ROWS_TRIED, WITHIN, Entry
from pipeline.datasets.read_options import option
from pipeline.datasets.source import Source
from pipeline.messages.errors import DeadpanError

_NUMBERING = {"id", "ids", "no", "nr", "num", "number", "index", "idx"}
_FORMER = {"old", "orig", "original", "source", "src", "raw", "former", "legacy", "clip", "file", "audio", "video"}
MOST_SHAPES = 3
MOST_TEMPLATES = 32  # for one shape
MOST_COLUMNS = 8  # of which pairs are tried
TOLERANCE = 0.1  # of the rows: those that may lack their clip, or share it with another line


@dataclass
class Naming:
    template: str
    stems: list[tuple[str, ...]]  # for each row
    clips: list[str | None]

    @property
    def found(self) -> int:
        return sum(clip is not None for clip in self.clips)

    def contradicts(self, other: "Naming") -> bool:
        """Whether the other gives a row another clip, or gives it one of these that belongs to other rows."""
        taken = set(self.clips)
        pairs = zip(self.clips, other.clips, strict=True)
        return any(theirs and theirs != ours and (ours or theirs in taken) for ours, theirs in pairs)


def _is_short_for(prefix: str, word: str) -> bool:
    """Whether a prefix stands for a word: `utt`, `u` and `utterances` for `utterance`, or `dlg` for `dialogue`."""
    return prefix.startswith(word) or bool(len(prefix) <= len(word) and re.match(".*".join(prefix), word))


def _is_former(name: str) -> bool:
    return not _FORMER.isdisjoint(name.split("_"))


def _mixes_numberings(names: tuple[str, ...], choices: list[list[str]]) -> bool:
    """Whether it would pair an old dialogue's number with a new utterance's, or the reverse."""
    open_choices = (name for name, others in zip(names, choices, strict=True) if any(map(_is_former, others)))
    return len(set(map(_is_former, open_choices))) > 1


class _Templates:
    def __init__(self, source: Source, entries: list[Entry]) -> None:
        self.source = source
        self.entries = entries
        self.tried = entries[:: max(1, len(entries) // ROWS_TRIED)]
        mapping = source.used_tables[entries[0].table]
        self.headers = mapping.headers
        self.roles = mapping.roles
        described = {self.roles.get(role) for role in ("text", "context", source.task)}
        self.columns = [name for name in self.headers if name and name not in described]
        self.numeric = [name for name in self.columns if self._is_numeric(name)]

    def _is_numeric(self, name: str) -> bool:
        values = [entry.written.cells.get(name) for entry in self.tried]
        return cells.mostly(lambda value: re.fullmatch(r"\d+(\.0)?", str(value).strip()), values)

    def _field(self, name: str) -> str:
        return "{" + re.sub("[{}:]", " ", self.headers[name]) + "}"

    def _called(self, literal: str, is_alone: bool) -> list[str]:
        """Returns the columns that the letters before a number stand for."""
        letters = re.search(r"([^\W\d_]+)[\W_]*$", literal.lower())
        if not letters or (is_alone and len(letters[1]) < 3):
            return []
        found = []
        for name in self.numeric:
            words = name.split("_")
            counts = len(words) == 1 or words[-1] in _NUMBERING or words[0] in _FORMER
            if counts and any(_is_short_for(letters[1], word) for word in words if word not in _NUMBERING):
                found.append(name)
        return found

    def _with_twins(self, name: str) -> list[str]:
        """Returns a column with its other numberings, like `dialogue_id` and `old_dialogue_id`."""
        words = set(name.split("_"))
        twins = [other for other in self.numeric if words < set(other.split("_"))]
        if words <= _NUMBERING:
            twins = [other for other in twins if _is_former(other)]
        return [name, *twins]

    def _keys(self, count: int) -> list[str]:
        """Returns `count` columns that identify a row, or none."""
        within = [name for role, name in self.roles.items() if role.startswith(WITHIN.partition("{")[0])]
        turn = [self.roles[role] for role in ("dialogue", "turn") if role in self.roles]
        choices = [[self.roles["id"]]] if "id" in self.roles else []
        choices += [turn, [*within, *turn]] if len(turn) == 2 else []
        return next((keys for keys in choices if len(keys) == count), [])

    def of_numbers(self) -> Iterator[str]:
        """Yields templates for the commonest shapes of the clips' names."""
        stems = (path.stem for path in self.source.clips.paths if not path.stem.endswith("_c"))
        shapes = Counter(tuple(re.split(r"\d+", stem)) for stem in stems if not set(stem) & set("{}"))
        for (*literals, ending), _ in shapes.most_common(MOST_SHAPES):
            choices = [self._called(literal, len(literals) == 1) for literal in literals]
            if not all(choices):
                choices = [self._with_twins(name) for name in self._keys(len(literals))]
            for names in islice(product(*choices), MOST_TEMPLATES if choices else 0):
                if len(set(names)) == len(names) and not _mixes_numberings(names, choices):
                    pieces = (literal + self._field(name) for literal, name in zip(literals, names, strict=True))
                    yield "".join(pieces) + ending

    def of_names(self) -> Iterator[str]:
        """Yields each column of names, and pairs of columns joined, like a video's and a segment's."""
        yield from (self._field(name) for name in self.columns if name not in self.numeric)
        by_promise = sorted(self.columns, key=lambda name: name.split("_")[-1] not in _NUMBERING)
        for first, second in permutations(by_promise[:MOST_COLUMNS], 2):
            if first not in self.numeric:
                yield from (self._field(first) + joint + self._field(second) for joint in "_-/")

    def _clip(self, entry: Entry, stems: tuple[str, ...]) -> str | None:
        found = (self.source.clips.candidates(stem, entry.place, entry.ids_restart) for stem in stems)
        return next((str(paths[0]) for paths in found if paths), None)

    def _stems(self, template: str, entry: Entry) -> tuple[str, ...]:
        name = filled_in(template, entry.written)
        return (name,) if name else ()

    def naming(self, template: str, stems: list[tuple[str, ...]]) -> Naming:
        return Naming(template, stems, [self._clip(*pair) for pair in zip(self.entries, stems, strict=True)])

    def plausible(self, template: str) -> Naming | None:
        """Returns the template's naming if it finds clips, and hardly ever one clip for two different lines."""
        if not any(self._clip(entry, self._stems(template, entry)) for entry in self.tried):
            return None
        naming = self.naming(template, [self._stems(template, entry) for entry in self.entries])
        lines = defaultdict(set)
        for entry, clip in zip(self.entries, naming.clips, strict=True):
            if clip:
                lines[clip].add(str(entry.row.cells.get("text")))
        shared = sum(len(texts) > 1 for texts in lines.values())
        return naming if shared <= TOLERANCE * len(lines) else None

    def usual(self) -> Naming:
        """Returns the naming by the id, or by the dialogue and the turn."""
        keys = self._keys(1) or self._keys(2)
        fields = [self._field(name) for name in keys]
        template = "dia{}_utt{}".format(*fields) if len(fields) == 2 else "".join(fields)
        return self.naming(template, [entry.stems for entry in self.entries])


def _best(namings: list[Naming], rows: int) -> Naming:
    """Returns the first naming that finds most clips. Stops if one that contradicts it does nearly as well."""
    best = max(namings, key=lambda naming: naming.found)
    missing = rows - best.found
    for rival in namings:
        is_beaten = missing <= TOLERANCE * rows and rows - rival.found > 2 * missing
        if 2 * rival.found > best.found and not is_beaten and best.contradicts(rival):
            named = [naming for naming in namings if naming.clips == best.clips][-1]
            raise DeadpanError(
                f"the clips could be named {named.template!r} (found for {best.found} of the {rows} rows) or "
                f"{rival.template!r} ({rival.found}), which gives lines other clips. Say which with data.clip_name, "
                f"or as in {option('clip-name', named.template)}."
            )
    return best


def infer_clip_names(source: Source, entries: list[Entry]) -> None:
    """Sets the stems of rows whose table has no column of clips."""
    entries = [entry for entry in entries if "clip" not in entry.row.cells]
    if not entries or not source.clips.paths:
        return
    templates = _Templates(source, entries)
    usual = templates.usual()
    tried = [*templates.of_numbers(), *([] if usual.found else templates.of_names())]
    enough = min(len(entries), len(source.clips.paths)) / 2
    others = [naming for template in dict.fromkeys(tried) if (naming := templates.plausible(template))]
    best = _best([usual, *(naming for naming in others if usual.found or naming.found >= enough)], len(entries))
    if best is not usual:
        source.notes.append(f"The clips are named {best.template!r}. If they are not, give --clip-name.")
        if best.found == len(entries):
            source.guessed["clip_name"] = best.template
        for entry, stems in zip(entries, best.stems, strict=True):
            entry.stems = stems
    elif not usual.found:
        source.notes.append(
            f"No row names a clip, though there are {len(source.clips.paths)}, like {source.clips.paths[0]}. Say how "
            "the columns make up their names with data.clip_name or --clip-name, as in 'ep{Episode}_{Line}'."
        )
