"""Which samples each fold tests, under each `split.protocol`. Parts are arrays of positions."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from pipeline.datasets.splits.related_groups import Relations
from pipeline.datasets.splits.relations import related_to
from pipeline.datasets.splits.split_params import Split
from pipeline.datasets.splits.strata import class_sizes, strata
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import OUR_SPLIT, Dataset
from pipeline.schema.sample import Sample
from pipeline.schema.split_description import FEWEST_OF_A_CLASS

SMALLEST_FOLD = 1 / 3  # of an even share
FEW_LOST = 0.1  # of the samples outside a test part
SPEAKER_FOLDS = 3  # of a show that is most of the data


@dataclass(frozen=True)
class HeldOutParts:
    parts: list[np.ndarray]
    description: str
    relations: Relations  # those that the folds must not cross
    supplied: bool = False  # by the user or the corpus, and so to be left as it is
    groups: np.ndarray | None = None  # that were dealt out
    shows: list[str] = field(default_factory=list)  # that each part holds out whole; empty for a part of a show
    untouched: list[int] = field(default_factory=list)  # in no part of any fold


def _is_even(parts: list[np.ndarray]) -> bool:
    sizes = [len(part) for part in parts]
    return bool(min(sizes) >= SMALLEST_FOLD * np.mean(sizes))


def _dealt(classes: np.ndarray, groups: np.ndarray, split: Split) -> list[np.ndarray]:
    if groups.max() + 1 < split.folds:
        return [np.arange(len(groups)), np.zeros(0, int)]
    splitter = StratifiedGroupKFold(split.folds, shuffle=True, random_state=split.seed)
    if groups.max() + 1 == len(groups):
        splitter = (StratifiedKFold if classes.any() else KFold)(split.folds, shuffle=True, random_state=split.seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class rarer than the folds is fine
        return [test for _, test in splitter.split(classes, classes, groups)]


def _kfold(samples: list[Sample], dataset: Dataset, split: Split, relations: Relations) -> HeldOutParts:
    if all(sample.fold is not None for sample in samples):
        official = np.array([sample.fold for sample in samples])
        parts = [np.flatnonzero(official == number) for number in np.unique(official)]
        whose = f"{dataset.folds_from}'s official" if dataset.folds_from else "the dataset's own"
        return HeldOutParts(parts, f"{whose} {len(parts)} folds", relations, supplied=True)
    count = len(samples)
    classes = strata(samples, dataset)
    if max(Counter(classes).values()) < split.folds:
        raise DeadpanError(f"{count} samples are too few for {split.folds} folds. Lower split.folds.")
    share = count / split.folds
    for whole in (count / 2, min(1.5 * share, count / 2), share // 1, share // 2, 1):
        kept = relations.without_dialogues_over(whole)
        groups = kept.groups(np.arange(count), whole, stretch=max(1, min(math.ceil(share), int(whole))))
        if _is_even(parts := _dealt(classes, groups, split)):
            break
    description = f"{split.folds} {'stratified' if dataset.classes else 'random'} folds"
    if groups.max() + 1 < count:
        description += ", with related samples kept together"
    return HeldOutParts(parts, description, kept, groups=groups)


def _fixed(samples: list[Sample], dataset: Dataset, split: Split, relations: Relations) -> HeldOutParts:
    if not {"train", "test"} <= {sample.split for sample in samples}:
        raise DeadpanError(
            f"split.protocol is fixed, and raw/{dataset.name} marks no train and test samples. "
            "Use kfold, or add a `split` column to your table."
        )
    description = OUR_SPLIT if dataset.split_is_ours else "the dataset's fixed split"
    test = np.flatnonzero([sample.split == "test" for sample in samples])
    return HeldOutParts([test], description, relations, supplied=not dataset.split_is_ours)


def _speaker_independent(samples: list[Sample], dataset: Dataset, split: Split, relations: Relations) -> HeldOutParts:
    held_out = np.array([sample.show.casefold() == split.held_out_show.casefold() for sample in samples])
    if held_out.all() or not held_out.any():
        shows = ", ".join(sorted({sample.show for sample in samples} - {""})) or "none"
        raise DeadpanError(
            f"split.held_out_show is {split.held_out_show}, which leaves nothing to "
            f"{'train' if held_out.any() else 'test'} on. The shows in raw/{dataset.name}: {shows}. "
            "Name one of several shows, or use split.protocol=grouped."
        )
    return HeldOutParts(
        [np.flatnonzero(held_out)], f"{split.held_out_show} held out", relations, shows=[split.held_out_show]
    )


def _grouped(samples: list[Sample], dataset: Dataset, split: Split, relations: Relations) -> HeldOutParts:
    """Speakers who talk to each other share a fold, where that saves many training samples."""
    speakers = [sample.speaker.casefold() for sample in samples]
    if len(set(speakers)) < split.folds:
        raise DeadpanError(
            f"raw/{dataset.name} names {len(set(speakers) - {''})} speakers, too few for {split.folds} folds "
            "grouped by speaker. Lower split.folds, or add speakers to the data."
        )
    parts = [test for _, test in GroupKFold(split.folds).split(speakers, groups=speakers)]
    lost = max(len(related_to(part.tolist(), relations.links)) / (len(samples) - len(part)) for part in parts)
    circles = relations.joining(speakers)
    if lost > FEW_LOST and len(set(circles)) >= split.folds:
        together = [test for _, test in GroupKFold(split.folds).split(speakers, groups=circles)]
        parts = together if _is_even(together) else parts
    largest = len(samples) / split.folds
    return HeldOutParts(parts, f"{split.folds} folds grouped by speaker", relations.without_dialogues_over(largest))


def _shows(samples: list[Sample], positions: Iterable[int]) -> dict[str, np.ndarray]:
    """The largest first, each in its first spelling."""
    spelling: dict[str, str] = {}
    rows = defaultdict(list)
    for position in positions:
        rows[spelling.setdefault(samples[position].show.casefold(), samples[position].show)].append(position)
    return {show: np.array(rows[show]) for show in sorted(rows, key=lambda show: (-len(rows[show]), show))}


def _by_show(samples: list[Sample], dataset: Dataset, split: Split, relations: Relations) -> HeldOutParts:
    shows = _shows(samples, range(len(samples)))
    if "" in shows or len(shows) < 2:
        cause = f"names no show for {samples[shows[''][0]].id}" if "" in shows else "has one show"
        raise DeadpanError(
            f"split.protocol is by_show, and raw/{dataset.name} {cause}. Give each sample one of several shows in a "
            "`show` column, or use split.protocol=grouped."
        )
    return HeldOutParts(
        list(shows.values()), f"each of {len(shows)} shows held out in turn", relations, shows=list(shows)
    )


def _transfer(samples: list[Sample], dataset: Dataset, split: Split, relations: Relations) -> HeldOutParts:
    """For choosing between variants: shows and speakers held out within what a final run trains on."""
    is_final = [
        (bool(sample.show) and sample.show.casefold() == split.held_out_show.casefold())
        or (dataset.protocol == "fixed" and sample.split == "test")
        for sample in samples
    ]
    usable = np.flatnonzero(np.logical_not(is_final))
    parts = []
    names = []
    for show, rows in _shows(samples, usable).items():
        speakers = [samples[row].speaker_key for row in rows]
        sizes = class_sizes([samples[row] for row in rows], dataset)
        if len(rows) > len(usable) / 2 or not show:
            if (count := min(len(set(speakers)), SPEAKER_FOLDS)) > 1:
                parts += [rows[test] for _, test in GroupKFold(count).split(rows, groups=speakers)]
                names += [""] * count
        elif not dataset.classes or sum(size >= FEWEST_OF_A_CLASS for size in sizes) > 1:
            parts.append(rows)
            names.append(show)
    if not parts:
        raise DeadpanError(
            f"raw/{dataset.name} has no shows or speakers to hold out besides {split.held_out_show}. Add a `show` or "
            "a `speaker` column, or choose with `deadpan study --validation`."
        )
    description = f"{len(parts)} folds of held-out shows and speakers, without the {sum(is_final)} final test samples"
    kept = relations.without_dialogues_over(len(usable) / SPEAKER_FOLDS)
    return HeldOutParts(parts, description, kept, shows=names, untouched=np.flatnonzero(is_final).tolist())


PROTOCOLS = {
    "kfold": _kfold,
    "fixed": _fixed,
    "speaker_independent": _speaker_independent,
    "grouped": _grouped,
    "by_show": _by_show,
    "transfer": _transfer,
}
HOLD_SPEAKERS_OUT = ("speaker_independent", "grouped", "by_show", "transfer")
