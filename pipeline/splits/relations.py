"""Which samples are related, so that a model that has learned the label of one knows something of the other's."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from typing import TypeVar

from pipeline.schema.sample import Cut, Sample

DISTINCTIVE_WORDS = 5  # a shorter line, like "Yeah, right.", is said in many scenes
STOCK_SHARE = 1 / 3  # a line or a clip that more of the samples have is a filler, and tells none from another
LEAST_OVERLAP_S = 0.05
LONGEST_PAUSE_S = 30  # within a stretch of an episode
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces between words

CLIP, LINE, DIALOGUE, CONTEXT, SHORT_LINE = "clip", "line", "dialogue", "context", "short line"

Words = tuple[str, ...]
T = TypeVar("T")


@dataclass(frozen=True)
class Link:
    """Each of `these` samples is related to each of `those`. They are given by their positions."""

    kind: str
    these: Sequence[int]
    those: Sequence[int]

    @property
    def members(self) -> list[int]:
        return sorted({*self.these, *self.those})


@lru_cache(maxsize=1 << 16)
def words_of(text: str) -> Words:
    """Splits a text into words without case or punctuation. In a script without spaces, each character is one."""
    plain = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    return tuple(re.findall(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+", plain)) or (plain,)


def _length(words: Words) -> float:
    return sum(0.5 if re.match(f"[{_UNSPACED}]", word) else 1 for word in words)


def is_distinctive(text: str) -> bool:
    """Whether a line is long enough that two samples with it are most likely of one scene."""
    return _length(words_of(text)) >= DISTINCTIVE_WORDS


def real_context(sample: Sample) -> list[str]:
    """Returns the turns before the line, which are none if the line only stands in for its own context."""
    return [] if sample.context == [sample.utterance] else sample.context


def _context(sample: Sample, reach: int | None) -> list[Words]:
    return [words_of(turn) for turn in _last(real_context(sample), reach)]


def _last(items: Sequence[T], count: int | None) -> Sequence[T]:
    return items if count is None else items[max(0, len(items) - count) :]


def _is_stock(members: Sequence[int], samples: Sequence[Sample]) -> bool:
    return len(members) > max(STOCK_SHARE * len(samples), 2)


def _among(kind: str, groups: Iterable[Sequence[int]], samples: Sequence[Sample]) -> Iterator[Link]:
    return (Link(kind, group, group) for group in groups if len(group) > 1 and not _is_stock(group, samples))


def _line_links(samples: Sequence[Sample]) -> Iterator[Link]:
    """Links the samples that have the same line. A one-word reply counts only after the same turn."""
    distinctive: dict[tuple[Words, Words], list[int]] = defaultdict(list)
    short = defaultdict(list)
    for position, sample in enumerate(samples):
        line = words_of(sample.utterance)
        before = _context(sample, 1)
        if _length(line) >= DISTINCTIVE_WORDS:
            distinctive[line, ()].append(position)
            continue
        if before:
            distinctive[line, before[0]].append(position)
        if _length(line) > 1:
            short[line].append(position)
    yield from _among(LINE, distinctive.values(), samples)
    yield from _among(SHORT_LINE, short.values(), samples)


class _LongLines:
    """Finds distinctive lines within other turns, since corpora cut the same speech in different places."""

    def __init__(self, lines: Iterable[Words]) -> None:
        self._lines = {line for line in lines if _length(line) >= DISTINCTIVE_WORDS}
        self._lengths: dict[Words, set[int]] = defaultdict(set)
        for line in self._lines:
            self._lengths[line[:DISTINCTIVE_WORDS]].add(len(line))

    def within(self, turn: Words) -> list[Words]:
        stretches = (
            turn[start : start + length]
            for start in range(len(turn))
            for length in sorted(self._lengths.get(turn[start : start + DISTINCTIVE_WORDS], ()))
        )
        return [stretch for stretch in stretches if stretch in self._lines]


def _context_links(samples: Sequence[Sample], reach: int | None) -> Iterator[Link]:
    """Links a line to the samples that have it in their context, and contexts that share a distinctive turn."""
    said: dict[Words, dict[Words, list[int]]] = defaultdict(lambda: defaultdict(list))  # by line and the turn before
    for position, sample in enumerate(samples):
        said[words_of(sample.utterance)][next(iter(_context(sample, 1)), ())].append(position)
    long_lines = _LongLines(said)
    holders = defaultdict(set)
    sharers = defaultdict(set)
    for position, sample in enumerate(samples):
        turns = [(), *_context(sample, None)]
        is_placed = sample.dialogue or any(cut.span for cut in sample.context_cuts)
        for before, turn in _last(list(pairwise(turns)), reach):
            if _length(turn) >= DISTINCTIVE_WORDS:
                sharers[turn].add(position)
            elif before and before in said.get(turn, ()):
                holders[CONTEXT, turn, before].add(position)
            elif len(said.get(turn, ())) == 1 and _length(turn) > 1 and not is_placed:
                holders[SHORT_LINE, turn, ()].add(position)
        utterance = words_of(sample.utterance)
        for turn in [*_context(sample, reach), utterance]:
            for line in long_lines.within(turn):
                if line != utterance:
                    holders[CONTEXT, line, ()].add(position)
    for (kind, line, previous), positions in holders.items():
        speakers = said[line][previous] if previous else list(chain(*said[line].values()))
        if not _is_stock(speakers, samples):
            yield Link(kind, speakers, sorted(positions))
    yield from _among(CONTEXT, map(sorted, sharers.values()), samples)


def _dialogue_links(samples: Sequence[Sample]) -> Iterator[Link]:
    dialogues = defaultdict(list)
    for position, sample in enumerate(samples):
        if sample.dialogue:
            dialogues[sample.dialogue].append(position)
    return (Link(DIALOGUE, rows, rows) for rows in dialogues.values() if len(rows) > 1)


class Files:
    """Tells clips apart by their content, or by their path where that is unknown."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        cuts = (cut for sample in samples for cut in _cuts(sample, None))
        self._content = {cut.clip: cut.sha256 for cut in cuts if cut.sha256}

    def place(self, cut: Cut) -> tuple[str, float, float]:
        """Returns what identifies the cut's file, with its start and its end."""
        start, end = cut.span or (0, math.inf)
        return self._content.get(cut.clip) or str(cut.clip), start, end


def utterance_cut(sample: Sample) -> Cut:
    return Cut(sample.clip, sample.clip_span, sample.clip_sha256)


def _cuts(sample: Sample, reach: int | None) -> list[Cut]:
    earlier = sample.turn_clips or [Cut(sample.context_clip, sample.context_clip_span, sample.context_clip_sha256)]
    return [cut for cut in (utterance_cut(sample), *_last(earlier, reach)) if cut.clip]


def _clip_links(kind: str, samples: Sequence[Sample], reach: int | None) -> Iterator[Link]:
    files = Files(samples)
    owners = defaultdict(set)
    for position, sample in enumerate(samples):
        for cut in _cuts(sample, reach):
            owners[files.place(cut)].add(position)
    playing: list[tuple[str, float, list[int]]] = []
    for (file, start, end), positions in sorted(owners.items()):
        users = sorted(positions)
        if _is_stock(users, samples):
            continue
        playing = [span for span in playing if span[0] == file and span[1] - start > LEAST_OVERLAP_S]
        playing.append((file, end, users))
        if len(overlapping := sorted({other for _, _, others in playing for other in others})) > 1:
            yield Link(kind, users, overlapping)


def find_links(samples: Sequence[Sample], reach: int | None = None) -> list[Link]:
    """Finds every relation between the samples. `reach` is how many turns of each context count; None is all."""
    return [
        *_clip_links(CLIP, samples, 0),
        *_line_links(samples),
        *_dialogue_links(samples),
        *_clip_links(CONTEXT, samples, reach),
        *_context_links(samples, reach),
    ]


def neighbours(samples: Sequence[Sample]) -> list[Link]:
    """Links the lines that follow each other in one file or one dialogue."""
    files = Files(samples)
    spans = sorted((files.place(utterance_cut(sample)), n) for n, sample in enumerate(samples) if sample.clip_span)
    pairs = [
        (a, b) for (old, a), (new, b) in pairwise(spans) if old[0] == new[0] and new[1] - old[2] <= LONGEST_PAUSE_S
    ]
    pairs += [pair for link in _dialogue_links(samples) for pair in pairwise(link.these)]
    return [Link(CONTEXT, [a], [b]) for a, b in pairs]


def related_to(positions: Iterable[int], links: Iterable[Link]) -> set[int]:
    """Returns the positions of the other samples that any of these is related to."""
    given = set(positions)
    found: set[int] = set()
    for link in links:
        if not given.isdisjoint(link.these):
            found.update(link.those)
        if not given.isdisjoint(link.those):
            found.update(link.these)
    return found - given


def conflicting_labels(samples: Sequence[Sample], task: str) -> list[str]:
    """Returns a sentence for the report, if any span or clip is in several rows with different labels."""
    files = Files(samples)
    rows = defaultdict(list)
    for sample in samples:
        if sample.clip and task in sample.labels:
            rows[files.place(utterance_cut(sample))].append(sample)
    conflicts = [group for group in rows.values() if any(s.labels[task] != group[0].labels[task] for s in group)]
    if not conflicts:
        return []
    named = [" and ".join(f"{sample.id} ({sample.labels[task]})" for sample in group[:4]) for group in conflicts[:10]]
    more = f"; and {len(conflicts) - len(named)} more" if len(conflicts) > len(named) else ""
    return [f"These samples are the same clip or span, with different {task} labels: {'; '.join(named)}{more}."]
