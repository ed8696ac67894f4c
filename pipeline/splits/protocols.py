"""Splitting a dataset into training, validation and test samples, and saying what the parts share.

Until a `Fold` is made, a part is an array of positions in the list of samples.
"""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, train_test_split

from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import FEWEST_OF_A_CLASS, OUR_SPLIT, Dataset, Fold, SplitDescription
from pipeline.schema.sample import Sample
from pipeline.splits.related_groups import Relations, related_ids, resampled_together
from pipeline.splits.relations import conflicting_labels, related_to
from pipeline.splits.seen import already_seen, held_out_names, is_of
from pipeline.splits.split_params import Split
from pipeline.storage.folds import target_values

DRAWS = 200  # random sets of groups, of which the best becomes the validation part
SMALLEST_FOLD = 1 / 3  # of an even share
FEW_LOST = 0.1  # of the samples outside a test part
SPEAKER_FOLDS = 3  # of a show that is most of the data
REACHES = (None, 10, 3, 1, 0)  # how many turns of a context are kept apart: the most that leave enough to train on
ENOUGH = 0.2  # of the samples outside a test part


def is_labelled(samples: Sequence[Sample], dataset: Dataset) -> np.ndarray:
    return np.array([dataset.task in sample.labels for sample in samples], bool)


def _rarest_labels(present: np.ndarray) -> np.ndarray:
    """Returns each sample's rarest class, from samples x classes of 0 or 1. One with none gets the next number."""
    counts = np.where(present, present.sum(0), np.inf)
    return np.where(present.any(1), counts.argmin(1), present.shape[1])


def strata(samples: Sequence[Sample], dataset: Dataset) -> np.ndarray:
    """Returns the stratum of each sample: the number of its class, or 0 in a regression.

    Of several labels the rarest counts, since it is the one that a part could lack. Samples without a label are a
    stratum of their own.
    """
    labelled = is_labelled(samples, dataset)
    numbers = np.where(labelled, 0, len(dataset.classes or ()) + 1)
    if dataset.classes and labelled.any():
        targets = target_values([sample for sample in samples if dataset.task in sample.labels], dataset)
        numbers[labelled] = _rarest_labels(targets) if dataset.multi_label else targets
    return numbers


def class_sizes(samples: Sequence[Sample], dataset: Dataset) -> list[int]:
    """Counts the labelled samples of each stratum."""
    labelled = [sample for sample in samples if dataset.task in sample.labels]
    return list(Counter(strata(labelled, dataset)).values())


def _some_samples(classes: np.ndarray, size: int, seed: int) -> np.ndarray:
    counts = Counter(classes)
    can_stratify = min(counts.values()) > 1 and 1 < len(counts) <= min(size, len(classes) - size)
    stratify = classes if can_stratify else None
    _, chosen = train_test_split(np.arange(len(classes)), test_size=size, stratify=stratify, random_state=seed)
    return np.sort(chosen)


def _some_groups(groups: np.ndarray, classes: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Draws sets of groups, and returns the one nearest to a stratified part that leaves every class to train on."""
    counts = contingency_matrix(groups, classes)
    totals = counts.sum(0)
    wanted = totals * size / len(groups)
    rng = np.random.default_rng(seed)
    candidates = []
    for _ in range(DRAWS):
        order = rng.permutation(len(counts))[:-1]
        taken = counts[order].cumsum(0)
        cost = np.abs(taken - wanted).sum(1) + len(groups) * (taken == totals).any(1)
        candidates.append((cost.min(), order[: cost.argmin() + 1]))
    _, chosen = min(candidates, key=lambda candidate: candidate[0])
    return np.flatnonzero(np.isin(groups, chosen))


def draw_validation(
    samples: list[Sample], rest: np.ndarray, dataset: Dataset, split: Split, relations: Relations, by_speaker: bool
) -> np.ndarray:
    """Chooses the validation part among the positions `rest`: whole speakers, or whole groups of related samples."""
    part = [samples[position] for position in rest]
    size = max(1, round(split.validation * len(rest)))
    if size >= len(rest):
        raise DeadpanError(
            f"a training part of raw/{dataset.name} has {len(rest)} samples, too few to set some aside for "
            "validation. Add samples, or lower split.validation."
        )
    classes = strata(part, dataset)
    speakers = np.unique([sample.speaker_key for sample in part], return_inverse=True)[1]
    if by_speaker and speakers.any():
        return rest[_some_groups(speakers, classes, size, split.seed)]
    groups = relations.groups(rest, whole=min(1.5 * size, len(rest) / 2), stretch=size)
    if groups.max() + 1 == len(rest):
        return rest[_some_samples(classes, size, split.seed)]
    return rest[_some_groups(groups, classes, size, split.seed)]


@dataclass(frozen=True)
class HeldOutParts:
    """The test part of each fold, as a protocol chose them."""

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
    """Deals out whole speakers. Those who talk to each other share a fold, where that saves many training samples."""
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
    """Groups the positions by show, the largest first. A show is named in its first spelling."""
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
    """Holds out shows and speakers within what a final run trains on, for choosing between variants."""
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


def _shared_names(part: list[Sample], other: list[Sample]) -> list[str]:
    known = {sample.speaker_key for sample in other}
    return sorted({sample.speaker for sample in part if sample.speaker and sample.speaker_key in known})


def _has_new_speakers(test: list[Sample], rest: list[Sample]) -> bool:
    mostly_named = sum(bool(sample.speaker) for sample in test) > len(test) / 2
    return mostly_named and not _shared_names(test, rest)


def _leaks(folds: list[Fold]) -> list[str]:
    """Returns a note for each way in which the data did not allow speakers to be held out."""
    found = []
    if names := sorted({name for fold in folds for name in _shared_names(fold.test, fold.train + fold.valid)}):
        found.append(f"These speakers' names occur both in the test part and outside it: {', '.join(names[:10])}.")
    if any({s.speaker_key for s in fold.valid} & {s.speaker_key for s in fold.train} for fold in folds):
        found.append(
            "The test part holds speakers out and the validation part does not, so the epoch is picked on known "
            "speakers. Name two or more speakers outside the test part, and mark none of a speaker's rows `valid` "
            "while others are `train`."
        )
    return found


def _outside(samples: list[Sample], test: np.ndarray, tests: HeldOutParts, dataset: Dataset) -> np.ndarray:
    """Returns the positions that a fold could learn from. A sample without a label is only ever in a test part."""
    return np.setdiff1d(np.flatnonzero(is_labelled(samples, dataset)), [*test, *tests.untouched])


def _fold(
    samples: list[Sample], test: np.ndarray, tests: HeldOutParts, dataset: Dataset, split: Split, by_speaker: bool
) -> Fold:
    """Makes the fold of a test part. Where deadpan draws a part, samples related to it are left out of training."""
    outside = _outside(samples, test, tests, dataset)
    rest = outside if tests.supplied else tests.relations.apart(outside, test)
    marked = rest[[split.protocol == "fixed" and samples[position].split == "valid" for position in rest]]
    if len(marked) and tests.supplied:
        valid = marked
        train = np.setdiff1d(rest, marked)
    elif len(rest) < min(2, len(outside)):
        valid = rest
        train = rest[:0]
    else:
        relations = tests.relations.without_dialogues_over(len(rest) / 2)
        valid = marked if len(marked) else draw_validation(samples, rest, dataset, split, relations, by_speaker)
        train = relations.apart(rest, valid)
    return Fold(*([samples[position] for position in part] for part in (train, valid, test)))


def _holds_speakers_out(samples: list[Sample], tests: HeldOutParts, split: Split) -> bool:
    return split.protocol in HOLD_SPEAKERS_OUT or all(
        _has_new_speakers([samples[i] for i in test], [samples[i] for i in np.delete(np.arange(len(samples)), test)])
        for test in tests.parts
    )


def _shared_with_training(samples: list[Sample], folds: list[Fold], relations: Relations) -> list[str]:
    """Returns the ids of the test samples that are related to one which their fold's model learned from."""
    position_of = {sample.id: position for position, sample in enumerate(samples)}
    shared = []
    for fold in folds:
        near = related_to((position_of[sample.id] for sample in fold.train + fold.valid), relations.links)
        shared += [sample.id for sample in fold.test if position_of[sample.id] in near]
    return shared


def _with_others(fold: Fold, others: list[Sample], untouched: list[Sample], by_speaker: bool) -> Fold:
    """Adds other corpora's samples to the training part, but for those of a held-out sample, speaker or show."""
    if not others:
        return fold
    seen = already_seen(others, [*fold.valid, *fold.test, *untouched])
    barred = held_out_names(fold, by_speaker, untouched)
    joining = [sample for sample in others if sample.id not in seen and not is_of(sample, barred)]
    return Fold([*fold.train, *joining], fold.valid, fold.test)


def make_folds(samples: list[Sample], dataset: Dataset, split: Split) -> tuple[list[Fold], SplitDescription]:
    params = split.model_dump()
    split = split.model_copy(update={"protocol": dataset.protocol if split.protocol == "auto" else split.protocol})
    others = [sample for sample in samples if sample.corpus and dataset.task in sample.labels]
    samples = [sample for sample in samples if not sample.corpus]
    relations = Relations.of(samples)
    for reach in REACHES:
        kept_apart = relations if reach is None else Relations.of(samples, reach)
        tests = PROTOCOLS[split.protocol](samples, dataset, split, kept_apart)
        held_out = _holds_speakers_out(samples, tests, split)
        folds = [_fold(samples, test, tests, dataset, split, held_out) for test in tests.parts]
        unused = [
            len(_outside(samples, test, tests, dataset)) - len(fold.train) - len(fold.valid)
            for test, fold in zip(tests.parts, folds, strict=True)
        ]
        if all(len(fold.train) >= ENOUGH * lost / (1 - ENOUGH) for fold, lost in zip(folds, unused, strict=True)):
            break
    if any(lost and not fold.train for fold, lost in zip(folds, unused, strict=True)):
        raise DeadpanError(
            f"with {tests.description}, every training sample of a fold of raw/{dataset.name} shares a dialogue, a "
            "clip or a line with a held-out one. Use split.protocol=kfold, or add unrelated samples."
        )
    tested = [sample for fold in folds for sample in fold.test]
    untouched = [samples[position] for position in tests.untouched]
    joined = [_with_others(fold, others, untouched, held_out) for fold in folds]
    counts = [len(more.train) - len(fold.train) for more, fold in zip(joined, folds, strict=True) if others]
    return joined, SplitDescription(
        protocol=tests.description,
        folds=len(folds),
        params=params,
        of=dataset.fingerprint,
        speakers_held_out=held_out,
        notes=[*(_leaks(folds) if held_out else []), *conflicting_labels(samples, dataset.task)],
        supplied=tests.supplied,
        shared=_shared_with_training(samples, folds, relations),
        unused=unused,
        joined=[(count, len(others) - count) for count in counts],
        shows=tests.shows if split.protocol == "by_show" else [],
        groups=related_ids(tested) if tests.groups is None else resampled_together(samples, tests.groups),
    )
