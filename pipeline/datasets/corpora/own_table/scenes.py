"""Each row's line, context and clips. The context is in the row, or is the earlier rows of its dialogue."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, permutations, product
from pathlib import PurePosixPath

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import plain_cells, read_context
from pipeline.datasets.corpora.own_table.rows import WITHIN, Entry, filled_in
from pipeline.datasets.source import Source
from pipeline.datasets.tables.class_folders import ClassFolders
from pipeline.datasets.tables.column_names import IN_MILLISECONDS
from pipeline.datasets.tables.table import Row
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Cut, Sample
from pipeline.subtitles.directions import DIRECTIONS, split_directions

# Inferring how a table's columns make up its clips' names, as `sea1_ep3_utt2.mp4` is of a season, episode and line.

_NUMBERING = {"id", "ids", "no", "nr", "num", "number", "index", "idx"}
_FORMER = {"old", "orig", "original", "source", "src", "raw", "former", "legacy", "clip", "file", "audio", "video"}
MOST_SHAPES = 3
MOST_TEMPLATES = 32  # for one shape
MOST_COLUMNS = 8  # of which pairs are tried
ROWS_TRIED = 300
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
    """`utt`, `u` and `utterances` for `utterance`, or `dlg` for `dialogue`."""
    return prefix.startswith(word) or bool(len(prefix) <= len(word) and re.match(".*".join(prefix), word))


def _is_former(name: str) -> bool:
    return not _FORMER.isdisjoint(name.split("_"))


def _mixes_numberings(names: tuple[str, ...], choices: list[list[str]]) -> bool:
    """As the old dialogue's number with the new utterance's would."""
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
        """The columns that the letters before a number stand for."""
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
        """`dialogue_id`, and `old_dialogue_id`."""
        words = set(name.split("_"))
        twins = [other for other in self.numeric if words < set(other.split("_"))]
        if words <= _NUMBERING:
            twins = [other for other in twins if _is_former(other)]
        return [name, *twins]

    def _keys(self, count: int) -> list[str]:
        """The columns that identify a row, if there are so many."""
        within = [name for role, name in self.roles.items() if role.startswith(WITHIN.partition("{")[0])]
        turn = [self.roles[role] for role in ("dialogue", "turn") if role in self.roles]
        choices = [[self.roles["id"]]] if "id" in self.roles else []
        choices += [turn, [*within, *turn]] if len(turn) == 2 else []
        return next((keys for keys in choices if len(keys) == count), [])

    def of_numbers(self) -> Iterator[str]:
        """From the commonest shapes of the clips' names."""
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
        """A column of names, or two of them joined, like a video's and a segment's."""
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
        """If it finds clips, and hardly ever one clip for two different lines."""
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
        """By the id, or by the dialogue and the turn."""
        keys = self._keys(1) or self._keys(2)
        fields = [self._field(name) for name in keys]
        template = "dia{}_utt{}".format(*fields) if len(fields) == 2 else "".join(fields)
        return self.naming(template, [entry.stems for entry in self.entries])


def _best(namings: list[Naming], rows: int) -> Naming:
    """The first of those that find most clips, unless another that contradicts it does nearly as well."""
    best = max(namings, key=lambda naming: naming.found)
    missing = rows - best.found
    for rival in namings:
        is_beaten = missing <= TOLERANCE * rows and rows - rival.found > 2 * missing
        if 2 * rival.found > best.found and not is_beaten and best.contradicts(rival):
            named = [naming for naming in namings if naming.clips == best.clips][-1]
            raise DeadpanError(
                f"the clips could be named {named.template!r} (found for {best.found} of the {rows} rows) or "
                f"{rival.template!r} ({rival.found}), which gives lines other clips. Say which with data.clip_name, "
                "or with --clip-name TEMPLATE."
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
        source.notes.append(f"The clips are named {best.template!r}. If they are not, set data.clip_name.")
        for entry, stems in zip(entries, best.stems, strict=True):
            entry.stems = stems
    elif not usual.found:
        source.notes.append(
            f"No row names a clip, though there are {len(source.clips.paths)}, like {source.clips.paths[0]}. Say how "
            "the columns make up their names with data.clip_name or --clip-name, as in 'ep{Episode}_{Line}'."
        )


MOST_TURNS = 50  # of a dialogue's earlier rows that make a context
TURNS_WITH_CLIPS = 3  # of those, whose sound and picture go with it


def _times(value: object) -> list[float]:
    return [cells.seconds(piece) for piece in cells.pieces(value)]


def _in_seconds(source: Source, row: Row, role: str) -> list[float] | None:
    times = source.parse(row, role, _times)
    if times and row.names.get(role) in IN_MILLISECONDS and ":" not in str(row.cells[role]):
        return [round(time / 1000, 6) for time in times]
    return times


def _spans(source: Source, entry: Entry, start: str, end: str) -> list[list[float]]:
    """`end` may be the role `duration`."""
    row = entry.row
    if (row.is_empty(start) and row.is_empty(end)) or (start == "start" and not {start, end} <= row.cells.keys()):
        return []
    lacks_offset = end == "duration" and row.names[start] == "offset" and "offset" not in entry.written.cells
    starts = [0.0] if lacks_offset else _in_seconds(source, row, start)  # as NeMo reads its manifests
    ends = _in_seconds(source, row, end)
    if starts is None or ends is None:
        return []
    if len(starts) != len(ends) or (start == "start" and len(starts) != 1):
        source.problems.add(
            row.where, f"it has {len(starts)} times under `{start}` and {len(ends)} under `{end}`; correct them"
        )
    if end == "duration":
        ends = [round(first + length, 6) for first, length in zip(starts, ends, strict=False)]
    spans = [[first, last] for first, last in zip(starts, ends, strict=False)]
    last_name = "end" if end == "duration" else end
    for first, last in spans:
        if last <= first:
            source.problems.add(
                row.where, f"`{last_name}` ({last:g} s) is not after `{start}` ({first:g} s); correct them"
            )
    return spans


def _context_clips(cell: object) -> list[str]:
    is_a_list = "|" in str(cell) or str(cell).startswith("[")
    return cells.pieces(cell) if is_a_list else [str(cell)]


def _written(source: Source, entry: Entry, cell: str) -> str:
    return source.clips.written(cell, entry.table.path, entry.place, entry.ids_restart)


def _named(source: Source, entry: Entry, stems: list[str]) -> str | None:
    return source.clips.named(*stems, split=entry.place, only_its_split=entry.ids_restart)


def _context_cuts(source: Source, entry: Entry, sample: Sample) -> list[Cut]:
    row = entry.row
    spans = _spans(source, entry, "context_start", "context_end")
    names = source.parse(row, "context_clip", _context_clips, required=False)
    clips: list[str | None] = [_written(source, entry, name) if name else None for name in names or ()]
    if not clips and spans:
        clips = [sample.clip]
    elif not clips and sample.context:
        stems = [*entry.stems, PurePosixPath(sample.clip).stem] if sample.clip and not sample.clip_span else entry.stems
        clips = list(filter(None, [_named(source, entry, [f"{stem}_c" for stem in stems])]))
    count = max(len(clips), len(spans))
    if count > 1 and (count != len(sample.context) or {len(clips), len(spans)} - {0, 1, count} or len(spans) == 1):
        source.problems.add(
            row.where,
            f"{len(sample.context)} context turns have {count} clips or spans; give one in all, or one a turn",
        )
        return []
    if sample.clip and sample.clip_span and not spans and sample.clip in clips:
        source.problems.add(
            row.where, "the context is in the file that the line is cut from; add `context_start` and `context_end`"
        )
    return [Cut(clips[n % len(clips)], spans[n] if spans else None) for n in range(count)]


def _sample(source: Source, entry: Entry, labelled: bool) -> Sample:
    row = entry.row
    sample = Sample(entry.id, "", split=entry.split, other_columns=plain_cells(entry.written))
    clip = source.parse(row, "clip", str, required=False)
    sample.clip = _written(source, entry, clip) if clip else _named(source, entry, list(entry.stems))
    sample.clip_span = next(
        iter(_spans(source, entry, "start", "duration" if "duration" in row.cells else "end")), None
    )
    may_lack_text = not labelled or isinstance(entry.table, ClassFolders)
    needs_text = not sample.clip if may_lack_text else "text" in row.cells
    sample.utterance = source.parse(row, "text", cells.text, needs_text) or ""
    read_context(source, row, sample)
    sample.valence = source.parse(row, "valence", cells.valence, required=False)
    sample.context_cuts = _context_cuts(source, entry, sample)
    return sample


def _spoken(text: str) -> tuple[str, list[str]]:
    """A line that is nothing but a direction stays as it is."""
    spoken, directions = split_directions(text)
    return (spoken, directions) if spoken else (text, [])


def _take_out_directions(source: Source, samples: list[Sample]) -> None:
    """A mark like "(sarcastically)" is not spoken, and would give the label away."""
    taken = []
    for sample in samples:
        sample.utterance, directions = _spoken(sample.utterance)
        if directions:
            sample.other_columns[DIRECTIONS] = " ".join(directions)
        for number, turn in enumerate(sample.context):
            sample.context[number], in_turn = _spoken(turn)
            directions += in_turn
        taken += directions
    if taken:
        examples = ", ".join(list(dict.fromkeys(taken))[:3])
        source.notes.append(
            f"{len(taken)} stage directions or sarcasm marks, like {examples}, are taken out of the text."
        )


def _join_dialogues(entries: list[Entry], samples: list[Sample]) -> None:
    dialogues = defaultdict(list)
    for entry, sample in zip(entries, samples, strict=True):
        sample.dialogue = entry.dialogue_name
    for entry, sample in sorted(zip(entries, samples, strict=True), key=lambda pair: pair[0].turn):
        if entry.dialogue and sample.utterance:
            dialogues[entry.dialogue].append(sample)
    for lines in dialogues.values():
        for number, sample in enumerate(lines):
            if not sample.context and (earlier := lines[max(0, number - MOST_TURNS) : number]):
                sample.context = [line.utterance for line in earlier]
                sample.context_speakers = [line.speaker for line in earlier]
                if not sample.context_cuts:
                    sample.context_cuts = [Cut(line.clip, line.clip_span) for line in earlier[-TURNS_WITH_CLIPS:]]


def _clip_names(entry: Entry) -> list[str]:
    row = entry.row
    names = list(entry.stems[:1]) if row.is_empty("clip") else [str(row.cells["clip"])]
    if not row.is_empty("context_clip") and cells.parses(_context_clips, row.cells["context_clip"]):
        names += _context_clips(row.cells["context_clip"])
    return names


def read_scenes(source: Source, entries: list[Entry], labelled: bool) -> list[Sample]:
    source.clips.expect(name for entry in entries for name in _clip_names(entry))
    infer_clip_names(source, entries)
    samples = [_sample(source, entry, labelled) for entry in entries]
    _take_out_directions(source, samples)
    _join_dialogues(entries, samples)
    for sample in samples:
        is_whole = sample.context and sample.clip and not sample.clip_span and not sample.context_clip_span
        sample.shared_clip = bool(is_whole) and sample.context_clip == sample.clip
    return samples
