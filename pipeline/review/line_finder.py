"""Finding the line that an answer was given for, in a table that may have been edited, sorted or numbered anew.

An answer that cannot be placed with certainty is left unused. It never goes to another line with the same words.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby

from pipeline.datasets.problems import first_few
from pipeline.review.events import Event, LineReference, Opinion, Opinions, in_force
from pipeline.schema.sample import Sample
from pipeline.storage.files import digest

CORRECTED = 0.6  # how alike a line's old and new text must be for it to stay the same line


def _hash(*parts: object) -> str:
    return digest(*parts)[:10]


def _count_up(numbers: list[int]) -> bool:
    return numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _count_the_rows(ids: Iterable[str]) -> bool:
    """Whether the ids are like `7`, `train_7` or `dia3_utt7` without gaps, and so may change when a row is deleted."""
    numbers = []
    by_prefix = defaultdict(list)
    for id_ in ids:
        if not (parts := re.fullmatch(r"(.*_(?:utt)?)?(\d{1,9})", id_)):
            return False
        numbers.append(int(parts[2]))
        by_prefix[parts[1]].append(numbers[-1])
    return _count_up(numbers) or all(map(_count_up, by_prefix.values()))


class LineFinder:
    """Works on one version of a table, whose samples it gets by id and in their order."""

    def __init__(self, samples: Mapping[str, Sample]) -> None:
        self._samples = samples
        self._ids_may_shift = _count_the_rows(samples)
        self._by_text = defaultdict(list)
        for sample in samples.values():
            self._by_text[sample.utterance].append(sample.id)
        self._marked: dict[str, dict[str, list[str]]] = {}
        self._folded: dict[tuple[str, str, str], Opinion] = {}  # by labeller, role and id; one answer changes one

    @cached_property
    def _position_marks(self) -> dict[str, list[str]]:
        """By id: hashes of a line's neighbours, of which one still holds after most edits of other rows."""
        runs = [list(run) for _, run in groupby(self._samples.values(), lambda sample: sample.utterance)]
        texts = ["", *(run[0].utterance for run in runs), ""]
        total = len(self._samples)
        marks = {}
        for run, before, after in zip(runs, texts, texts[2:], strict=False):
            for place, sample in enumerate(run):
                marks[sample.id] = [
                    _hash(before, after, place, len(run)),
                    _hash("after", before, place, sample.id, total),
                    _hash("before", after, len(run) - place, sample.id, total),
                ]
        return marks

    def _marks(self, id_: str) -> list[str]:
        """Hashes of the line's clip and speaker, of those with its context and columns, of its id, and of its place."""
        line = self._samples[id_]
        heard = _hash(line.clip, line.clip_span, line.speaker)
        described = _hash(heard, line.context, line.show, line.split, line.other_columns)
        return [heard, described, _hash(heard, id_), *(_hash(heard, mark) for mark in self._position_marks[id_])]

    def _by_mark(self, text: str) -> dict[str, list[str]]:
        """The ids of the lines with this text, under each of their marks."""
        if text not in self._marked:
            marked = defaultdict(list)
            for id_ in self._by_text.get(text, ()):
                for mark in self._marks(id_):
                    marked[mark].append(id_)
            self._marked[text] = dict(marked)
        return self._marked[text]

    def reference(self, id_: str) -> LineReference:
        """Describes a line by the least that tells it from the others with its text."""
        text = self._samples[id_].utterance
        heard, described, named, *placed = self._marks(id_)
        candidates = [[heard], [described], placed] if self._ids_may_shift else [[heard], [named]]
        unique = ([mark for mark in marks if self._by_mark(text)[mark] == [id_]] for marks in candidates)
        return LineReference(id=id_, text=text, marks=next(filter(None, unique)), twins=len(self._by_text[text]) - 1)

    def find(self, line: LineReference) -> str | None:
        """Returns the present id of a line whose text has not changed."""
        same_text = self._by_text.get(line.text, [])
        if line.id in same_text and not self._ids_may_shift and len(same_text) == 1 and not line.twins:
            return line.id
        for mark in line.marks:
            marked = self._by_mark(line.text).get(mark, [])
            if line.id in marked:
                return line.id
            if len(marked) == 1:
                return marked[0]
        if len(same_text) == 1 and not line.twins:
            return same_text[0]
        return line.id if line.id in same_text and not self._ids_may_shift else None

    def _is_corrected(self, line: LineReference) -> bool:
        """Whether the line still has its own id, with a text that is nearly the same."""
        now = self._samples.get(line.id)
        if now is None or self._ids_may_shift:
            return False
        return SequenceMatcher(None, line.text.casefold(), now.utterance.casefold()).ratio() >= CORRECTED

    def _find_unmarked(self, events: Sequence[Event]) -> dict[tuple[str, str], str]:
        """Places events that have only an id and a text, by these two. Together they show whether rows have moved."""
        ids_then = defaultdict(set)
        for event in events:
            ids_then[event.text].add(event.id)
        present = {text: self._by_text[text] for text in ids_then if text in self._by_text}
        moved = sum(not ids_then[text].intersection(ids) for text, ids in present.items())
        may_have_moved = self._ids_may_shift or moved > 1
        found = {}
        for text, ids in present.items():
            if may_have_moved and len(ids) < len(ids_then[text]):  # one of several is gone, and nothing says which
                continue
            for id_ in ids_then[text]:
                if id_ in ids:
                    found[id_, text] = id_
                elif may_have_moved and len(ids) == 1:
                    found[id_, text] = ids[0]
        return found

    def placed(self, events: Sequence[Event]) -> list[str | None]:
        """Returns the present id of each event's line, or None where the table no longer has it."""
        unmarked = self._find_unmarked([event for event in events if not event.marks])
        ids = [self.find(event) if event.marks else unmarked.get((event.id, event.text)) for event in events]
        renumbered = {id_ for event, id_ in zip(events, ids, strict=True) if id_ and id_ != event.id}
        # One line that seems to have moved may as well have been corrected, while another line took its old text.
        is_doubtful = len(renumbered) == 1 and not self._samples[min(renumbered)].clip
        for number, event in enumerate(events):
            if ids[number] is None and event.id not in renumbered and self._is_corrected(event):
                ids[number] = event.id
            elif is_doubtful and ids[number] != event.id and self._is_corrected(event):
                ids[number] = None
        return ids

    def with_marks(self, events: Sequence[Event]) -> list[Event]:
        """Returns marked copies of unmarked events whose line has twins, with which an edit could confuse it."""
        unmarked = [event for event in events if event.id and not event.marks and not event.undoes]
        found = self._find_unmarked(unmarked)
        return [
            event.model_copy(update=dict(self.reference(event.id)))
            for event in unmarked
            if found.get((event.id, event.text)) == event.id and len(self._by_text[event.text]) > 1
        ]

    def opinions(self, events: Sequence[Event]) -> Opinions:
        """Returns what each labeller says of each of the present lines, after these events."""
        standing = [event for event in in_force(events) if event.role != "classes"]
        grouped = defaultdict(list)
        seen = set()
        lost = defaultdict(list)
        for event, id_ in zip(standing, self.placed(standing), strict=True):
            if event.role == "seen":
                seen.add((event.labeller, id_ or ""))
            elif id_:
                grouped[event.labeller, event.role, id_].append(event)
            else:
                lost[event.labeller].append(event.id)
        by_line = defaultdict(list)
        for subject in sorted(grouped):
            if subject not in self._folded or self._folded[subject].events != grouped[subject]:
                self._folded[subject] = Opinion.after(grouped[subject])
            by_line[subject[-1]].append(self._folded[subject])
        problems = [
            f"{labeller}'s answers for {first_few(list(dict.fromkeys(ids)))} are kept and not used, since the table "
            "was edited and no line is surely the same one. Restore the line, or label it again."
            for labeller, ids in lost.items()
        ]
        return Opinions(events, dict(by_line), seen, problems)
