"""Groups of related samples that a split can deal out whole. Samples are given by their positions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pipeline.schema.sample import Sample
from pipeline.splits.relations import CLIP, DIALOGUE, LINE, SHORT_LINE, Link, find_links, neighbours, related_to

LOOSE_SHARE = 1 / 4  # of a stretch: short lines join no larger groups, or they would join everything
NEARLY_INDEPENDENT = 0.9  # samples whose groups are worth this share of them are resampled one by one


def _joined(members: Iterable[list[int]], count: int) -> DisjointSet:
    groups = DisjointSet(range(count))
    for group in members:
        for a, b in pairwise(group):
            groups.merge(a, b)
    return groups


def _places(members: list[list[int]], in_time: np.ndarray) -> np.ndarray:
    """Returns each sample's place in an order that keeps related ones near, even if their table was shuffled."""
    pairs = np.array([pair for group in members for pair in pairwise(group)], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), (len(in_time), len(in_time)))
    by_links = np.argsort(reverse_cuthill_mckee((graph + graph.T).tocsr(), symmetric_mode=True))
    return min(in_time, by_links, key=lambda places: np.log1p(np.abs(np.diff(places[pairs]))).sum())


def _merge(groups: DisjointSet, members: Sequence[int], limit: float) -> None:
    if sum(map(groups.subset_size, {groups[member] for member in members})) <= limit:
        for member in members:
            groups.merge(members[0], member)


def _cut(row: list[int], groups: DisjointSet, stretch: int) -> None:
    """Joins the groups of a row of samples into stretches of about equal length."""
    pieces = list(dict.fromkeys(groups[position] for position in row))
    sizes = np.array([groups.subset_size(piece) for piece in pieces])
    numbers = (sizes.cumsum() - sizes / 2) * math.ceil(len(row) / stretch) // len(row)
    for (a, number), (b, next_number) in pairwise(zip(pieces, numbers, strict=True)):
        if number == next_number:
            groups.merge(a, b)


@dataclass(frozen=True)
class Relations:
    places_in_time: np.ndarray  # of each sample: by file and start where it is a span, or else by its row
    links: list[Link]
    neighbours: list[Link]  # kept together where they can be, and no leak where they cannot

    @staticmethod
    def of(samples: Sequence[Sample], reach: int | None = None) -> "Relations":
        times = [(str(sample.clip), sample.clip_span[0]) if sample.clip_span else ("", 0.0) for sample in samples]
        in_time = sorted(range(len(samples)), key=times.__getitem__)
        return Relations(np.argsort(in_time), find_links(samples, reach), neighbours(samples))

    @property
    def count(self) -> int:
        return len(self.places_in_time)

    def without_dialogues_over(self, size: float) -> "Relations":
        """Drops the links of larger dialogues. They are episodes, whose lines are related through their contexts."""
        return replace(self, links=[link for link in self.links if link.kind != DIALOGUE or len(link.these) <= size])

    def apart(self, positions: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Returns those of `positions` that are related to none of the `others`."""
        return np.setdiff1d(positions, [*others, *related_to(others.tolist(), self.links)])

    def _members(self, positions: np.ndarray) -> list[tuple[str, list[int]]]:
        """Returns each link's kind, and those of its samples that are among the positions."""
        among = set(positions.tolist())
        found = []
        for link in [*self.links, *self.neighbours]:
            if not among.isdisjoint(link.these) and not among.isdisjoint(link.those):
                found.append((link.kind, [member for member in link.members if member in among]))
        return found

    def groups(self, positions: np.ndarray, whole: float, stretch: int) -> np.ndarray:
        """Numbers each position's group. What hangs together is one group, unless it has over `whole` samples.

        Then its short lines no longer hold it together, and what is still too large is cut into stretches.
        """
        links = self._members(positions)
        close = [members for kind, members in links if kind != SHORT_LINE]
        components = _joined((members for _, members in links), self.count)
        cores = _joined(close, self.count)
        fitting = [members for _, members in links if components.subset_size(members[0]) <= whole]
        fitting += [members for members in close if cores.subset_size(members[0]) <= whole]
        groups = _joined(fitting, self.count)
        for kinds, limit in (([DIALOGUE], len(positions) / 2), ([CLIP, LINE], stretch)):
            for members in (members for kind, members in links if kind in kinds):
                _merge(groups, members, limit)
        if too_large := [core for core in cores.subsets() if len(core) > whole]:
            places = _places(close, self.places_in_time)
            for core in too_large:
                _cut(sorted(core, key=places.__getitem__), groups, stretch)
        for members in (members for kind, members in links if kind == SHORT_LINE):
            _merge(groups, members, LOOSE_SHARE * stretch)
        return np.unique([groups[position] for position in positions.tolist()], return_inverse=True)[1]

    def joining(self, names: Sequence[str]) -> np.ndarray:
        """Returns a number for each sample, the same for those that are related or have one name."""
        first: dict[str, int] = {}
        namesakes = [[first.setdefault(name, position), position] for position, name in enumerate(names)]
        close = [link.members for link in self.links if link.kind != SHORT_LINE]
        groups = _joined([*namesakes, *close], self.count)
        return np.array([groups[position] for position in range(self.count)])


def effective_number(groups: Iterable[object]) -> float:
    """Returns how many groups of equal size would tell as much as these (Kish)."""
    sizes = np.array(list(Counter(groups).values()))
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def resampled_together(samples: list[Sample], groups: np.ndarray) -> list[list[str]]:
    """Returns the ids of each group with several samples, or nothing where the samples are nearly independent."""
    if effective_number(groups) >= NEARLY_INDEPENDENT * len(samples):
        return []
    ids = defaultdict(list)
    for sample, group in zip(samples, groups, strict=True):
        ids[group].append(sample.id)
    return [members for members in ids.values() if len(members) > 1]


def related_groups(samples: list[Sample]) -> np.ndarray:
    """Returns a number for each sample, equal for related ones. An episode is cut into about ten stretches."""
    count = len(samples)
    return Relations.of(samples).groups(np.arange(count), whole=count / 2, stretch=math.ceil(count / 10))


def related_ids(samples: list[Sample]) -> list[list[str]]:
    """Returns the groups of ids to resample together, for test samples that deadpan did not deal out in groups."""
    return resampled_together(samples, related_groups(samples))
