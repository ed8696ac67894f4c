"""The ways to split a dataset into training, validation and test samples."""

import warnings
from collections import Counter

import numpy as np
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, train_test_split

from pipeline.evaluation.split_params import Split
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.files import Json
from pipeline.storage.folds import Fold, target_values
from pipeline.storage.manifest import OUR_SPLIT, Dataset, Sample

Tests = tuple[list[np.ndarray], str]  # each fold's test positions, and the protocol in words

SPEAKER_DRAWS = 200


def _kfold(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    if all(sample.fold is not None for sample in samples):
        official = np.array([sample.fold for sample in samples])
        numbers = np.unique(official)
        whose = f"{dataset.folds_from}'s official" if dataset.folds_from else "the dataset's own"
        return [np.flatnonzero(official == n) for n in numbers], f"{whose} {len(numbers)} folds"
    labels = target_values(samples, dataset)
    most = max(Counter(labels).values()) if dataset.classes else len(samples)
    if most < split.folds:
        raise DeadpanError(f"{len(samples)} samples are too few for {split.folds} folds. Lower split.folds.")
    splitter = (StratifiedKFold if dataset.classes else KFold)(split.folds, shuffle=True, random_state=split.seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class rarer than the folds is fine
        tests = [test for _, test in splitter.split(labels, labels)]
    return tests, f"{split.folds} {'stratified' if dataset.classes else 'random'} folds"


def _fixed(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    if not {"train", "test"} <= {sample.split for sample in samples}:
        raise DeadpanError(
            f"split.protocol is fixed, and raw/{dataset.name} marks no train and test samples. "
            "Use kfold, or add a `split` column to your table."
        )
    description = OUR_SPLIT if dataset.split_is_ours else "the dataset's fixed split"
    return [np.flatnonzero([sample.split == "test" for sample in samples])], description


def _speaker_independent(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    held_out = np.array([sample.show.casefold() == split.held_out_show.casefold() for sample in samples])
    if held_out.all() or not held_out.any():
        shows = ", ".join(sorted({sample.show for sample in samples} - {""})) or "none"
        raise DeadpanError(
            f"split.held_out_show is {split.held_out_show}, which leaves nothing to "
            f"{'train' if held_out.any() else 'test'} on. The shows in raw/{dataset.name}: {shows}. "
            "Name one of several shows, or use split.protocol=grouped."
        )
    return [np.flatnonzero(held_out)], f"{split.held_out_show} held out"


def _grouped(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    speakers = [sample.speaker.casefold() for sample in samples]
    if len(set(speakers)) < split.folds:
        raise DeadpanError(
            f"raw/{dataset.name} names {len(set(speakers) - {''})} speakers, too few for {split.folds} folds "
            "grouped by speaker. Lower split.folds, or add speakers to the data."
        )
    tests = [test for _, test in GroupKFold(split.folds).split(speakers, groups=speakers)]
    return tests, f"{split.folds} folds grouped by speaker"


PROTOCOLS = {"kfold": _kfold, "fixed": _fixed, "speaker_independent": _speaker_independent, "grouped": _grouped}


def _validation_size(samples: list[Sample], dataset: Dataset, split: Split) -> int:
    size = max(1, round(split.validation * len(samples)))
    if size >= len(samples):
        raise DeadpanError(
            f"a training part of raw/{dataset.name} has {len(samples)} samples, too few to set some aside for "
            "validation. Add samples, or lower split.validation."
        )
    return size


def _some_samples(samples: list[Sample], dataset: Dataset, split: Split) -> set[str]:
    size, labels = _validation_size(samples, dataset, split), target_values(samples, dataset)
    counts = Counter(labels)
    can_stratify = dataset.classes and min(counts.values()) > 1 and len(counts) <= min(size, len(samples) - size)
    ids = [sample.id for sample in samples]
    return set(
        train_test_split(ids, test_size=size, stratify=labels if can_stratify else None, random_state=split.seed)[1]
    )


def _some_speakers(samples: list[Sample], dataset: Dataset, split: Split) -> set[str]:
    """Of many random sets of speakers, the one nearest to a stratified part that leaves every class to train on."""
    _, speakers = np.unique([sample.voice for sample in samples], return_inverse=True)
    classes = target_values(samples, dataset) if dataset.classes else np.zeros(len(samples), int)
    counts = contingency_matrix(speakers, classes)
    totals = counts.sum(0)
    wanted = totals * _validation_size(samples, dataset, split) / len(samples)
    rng, candidates = np.random.default_rng(split.seed), []
    for _ in range(SPEAKER_DRAWS):
        order = rng.permutation(len(counts))[:-1]
        taken = counts[order].cumsum(0)
        cost = np.abs(taken - wanted).sum(1) + len(samples) * (taken == totals).any(1)
        candidates.append((cost.min(), order[: cost.argmin() + 1]))
    _, chosen = min(candidates, key=lambda candidate: candidate[0])
    return {samples[i].id for i in np.flatnonzero(np.isin(speakers, chosen))}


def _shared_names(part: list[Sample], other: list[Sample]) -> list[str]:
    known = {sample.voice for sample in other}
    return sorted({sample.speaker for sample in part if sample.speaker and sample.voice in known})


def _has_own_speakers(test: list[Sample], rest: list[Sample]) -> bool:
    mostly_named = sum(bool(sample.speaker) for sample in test) > len(test) / 2
    return mostly_named and not _shared_names(test, rest)


def _leaks(folds: list[Fold]) -> list[str]:
    """Where speakers are meant to be held out, and the data did not allow it."""
    found = []
    if names := sorted({name for fold in folds for name in _shared_names(fold.test, fold.train + fold.valid)}):
        found.append(f"These speakers' names occur both in the test part and outside it: {', '.join(names[:10])}.")
    if any({s.voice for s in fold.valid} & {s.voice for s in fold.train} for fold in folds):
        found.append(
            "The test part holds speakers out and the validation part does not, so the epoch is picked on known "
            "speakers. Name two or more speakers outside the test part, and mark none of a speaker's rows `valid` "
            "while others are `train`."
        )
    return found


def make_folds(samples: list[Sample], dataset: Dataset, split: Split) -> tuple[list[Fold], Json]:
    """The folds, with the `protocol` in words, whether it has `speakers_held_out`, and `notes` on its leaks."""
    protocol = dataset.protocol if split.protocol == "auto" else split.protocol
    positions, description = PROTOCOLS[protocol](samples, dataset, split)
    tests = [[samples[i] for i in test] for test in positions]
    rests = [[samples[i] for i in np.setdiff1d(np.arange(len(samples)), test)] for test in positions]
    held_out = protocol in ("grouped", "speaker_independent") or all(map(_has_own_speakers, tests, rests))
    folds = []
    for test, rest in zip(tests, rests, strict=True):
        valid = {sample.id for sample in rest if sample.split == "valid"} if protocol == "fixed" else set()
        if not valid:
            by_speaker = held_out and len({sample.voice for sample in rest}) > 1
            valid = (_some_speakers if by_speaker else _some_samples)(rest, dataset, split)
        folds.append(Fold([s for s in rest if s.id not in valid], [s for s in rest if s.id in valid], test))
    return folds, {"protocol": description, "speakers_held_out": held_out, "notes": _leaks(folds) if held_out else []}
