"""A system's predictions for the test samples, and `predictions.csv`. S seeds, N samples, C classes."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pipeline.evaluation.baselines.outside_runs import is_scored
from pipeline.evaluation.metrics.scores import Scores, score, without_meaning
from pipeline.schema.checkpoint import ModelInfo, OutsideSystem
from pipeline.schema.dataset import FEWEST_OF_A_CLASS, Dataset, Fold, SplitDescription
from pipeline.schema.report_data import SampleClusters
from pipeline.schema.sample import Label, Sample, label_text
from pipeline.storage.files import csv_text
from pipeline.storage.folds import target_values
from pipeline.storage.label_scale import midpoint
from pipeline.storage.results import FoldResult

DECIMALS = 4
PRESENT = 0.5  # with several labels a sample, the probability from which a label counts as predicted


class Relations(NamedTuple):
    """Which test samples are resampled together, for samples that no split describes."""

    speakers_held_out: bool
    groups: list[list[str]]


def _group_by_id(groups: Iterable[Sequence[str]]) -> dict[str, str]:
    """Maps each id to its group, which is named by its first id."""
    return {id_: ids[0] for ids in groups for id_ in ids}


def _as_lists(group_of: Mapping[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for id_, group in group_of.items():
        groups[group].append(id_)
    return [groups[name] for name in sorted(groups)]


@dataclass(frozen=True)
class FoldPredictions:
    """One fold's test samples. With several labels a sample, a label or a prediction is a row of C zeros and ones."""

    ids: list[str]
    labels: np.ndarray  # N; empty for samples without a label
    predictions: np.ndarray  # S N
    probabilities: np.ndarray | None = None  # S N C

    @property
    def truths(self) -> np.ndarray:
        """A row of N zeros and ones for each question that an AUC judges: one for two classes, or one a label."""
        return self.labels.T if self.labels.ndim == 2 else self.labels[None]

    def judged_by_auc(self, fewest: int) -> np.ndarray:
        """Says for each row of `truths` whether it has at least `fewest` zeros and as many ones."""
        return np.minimum((self.truths == 0).sum(1), (self.truths == 1).sum(1)) >= fewest

    def rankings(self, seed: int) -> np.ndarray:
        """Returns the probability of a one for each row of `truths`. `seed` is a position among the seeds."""
        assert self.probabilities is not None
        by_class = self.probabilities[seed].T
        return by_class if self.labels.ndim == 2 else by_class[1:]


def _predicted(result: FoldResult, dataset: Dataset) -> np.ndarray:
    if not dataset.classes:
        return result.predictions.astype(float).round(DECIMALS)
    if dataset.multi_label and "prediction" not in result.arrays:
        return (result.arrays["output"] >= PRESENT).astype(int)
    return result.predictions


def _part_of_fold(
    by_seed: Sequence[FoldResult], rows: list[int], labels: np.ndarray, dataset: Dataset
) -> FoldPredictions:
    predictions = np.stack([_predicted(result, dataset)[rows] for result in by_seed])
    probabilities = None
    if dataset.classes and "output" in by_seed[0].arrays:
        probabilities = np.stack([result.arrays["output"][rows] for result in by_seed]).astype(float).round(DECIMALS)
    return FoldPredictions([by_seed[0].ids[row] for row in rows], labels, predictions, probabilities)


def _fewest_for_auc(folds: list[FoldPredictions], split: SplitDescription | Relations) -> int:
    """Returns how many samples of each class a fold needs for an AUC.

    In a mean over shows, a small one counts as much as a large one, so small ones are left out unless all are small.
    """
    is_by_show = isinstance(split, SplitDescription) and bool(split.shows)
    return FEWEST_OF_A_CLASS if is_by_show and any(fold.judged_by_auc(FEWEST_OF_A_CLASS).any() for fold in folds) else 1


def _match_key(sample: Sample) -> str:
    return repr((sample.show.casefold(), sample.speaker_key, sample.formats))


@dataclass(frozen=True)
class Predictions:
    folds: list[FoldPredictions]
    seeds: list[int]
    classes: list[Label] | None
    trained: bool = True  # false where the seeds are draws of a guess, and their variation says nothing
    speakers: Mapping[str, str] = field(default_factory=dict)  # by id, where the test parts hold speakers out
    matches: Mapping[str, str] = field(default_factory=dict)  # by id; equal for one show, speaker and file format
    groups: Mapping[str, str] = field(default_factory=dict)  # by id, for samples that are related to others
    all_labels: np.ndarray | None = None  # with those that no fold tests; they tell a regression's scale
    unlabelled: Mapping[int, FoldPredictions] = field(default_factory=dict)  # by fold; predicted and not scored
    outside: OutsideSystem | None = None  # for a system that was not fitted on these folds
    fewest_for_auc: int = 1  # of each class, that a fold needs to have an AUC
    pretrained_on: str = ""  # what a model learned from before these folds, in words

    @staticmethod
    def of(
        results: Sequence[FoldResult], folds: Sequence[Fold], dataset: Dataset, split: SplitDescription | Relations
    ) -> "Predictions":
        """Gathers a system's results, rounded as in `predictions.csv` so that every score follows from that file."""

        def labelled(samples: list[Sample]) -> list[Sample]:
            return [sample for sample in samples if dataset.task in sample.labels]

        scored = []
        unlabelled = {}
        for number, fold in enumerate(folds):
            by_seed = [result for result in results if result.fold == number]
            has_label = np.array([dataset.task in sample.labels for sample in fold.test])
            if rows := np.flatnonzero(has_label).tolist():
                scored.append(_part_of_fold(by_seed, rows, target_values(labelled(fold.test), dataset), dataset))
            if rows := np.flatnonzero(~has_label).tolist():
                unlabelled[number] = _part_of_fold(by_seed, rows, np.zeros(0), dataset)
        samples = [sample for fold in folds for sample in labelled(fold.test)]
        return Predictions(
            scored,
            list(dict.fromkeys(result.seed for result in results)),
            dataset.classes,
            speakers={sample.id: sample.speaker_key for sample in samples if split.speakers_held_out},
            matches={sample.id: _match_key(sample) for sample in samples},
            groups=_group_by_id(split.groups),
            all_labels=target_values(labelled(folds[0].samples), dataset),
            unlabelled=unlabelled,
            fewest_for_auc=_fewest_for_auc(scored, split),
        )

    @staticmethod
    def of_baseline(
        results: Sequence[FoldResult],
        folds: Sequence[Fold],
        dataset: Dataset,
        split: SplitDescription | Relations,
        outside: OutsideSystem | None,
    ) -> "Predictions":
        """Gathers the results of a baseline, or of an outside system, whose seeds are real runs and count as such."""
        system = Predictions.of(results, folds, dataset, split)
        return replace(system, outside=outside) if outside else replace(system, trained=False)

    def of_model(self, info: ModelInfo) -> "Predictions":
        """Returns these predictions with a note of the model's pre-training, if it had any."""
        start = info.started_from
        return replace(
            self, pretrained_on=f"{start.dataset} ({start.task})" if start else info.train["init_from"] or ""
        )

    @property
    def class_count(self) -> int | None:
        return len(self.classes) if self.classes else None

    @property
    def multi_label(self) -> bool:
        return self.folds[0].labels.ndim == 2

    @property
    def _has_ranking_task(self) -> bool:
        return self.class_count == 2 or self.multi_label

    @property
    def ranks(self) -> bool:
        """Whether it has an AUC."""
        return self._has_ranking_task and self.folds[0].probabilities is not None

    @property
    def resamples_speakers(self) -> bool:
        return len(set(self.speakers.values())) > 1

    def clusters(self) -> list[str]:
        """Names what each test sample is resampled with, fold by fold: its speaker, or the samples related to it.

        The list is empty where the samples are independent.
        """
        ids = [id_ for fold in self.folds for id_ in fold.ids]
        if self.resamples_speakers:
            return [self.speakers[id_] for id_ in ids]
        return [self.groups.get(id_, id_) for id_ in ids] if self.groups else []

    def sample_clusters(self) -> SampleClusters:
        return SampleClusters(
            test_speakers=_as_lists(self.speakers) if self.resamples_speakers else [],
            test_groups=_as_lists(self.groups),
            test_matches=_as_lists(self.matches) if self._has_ranking_task else [],
            fewest_for_auc=self.fewest_for_auc,
        )

    def with_clusters(self, clusters: SampleClusters) -> "Predictions":
        return replace(
            self,
            speakers=_group_by_id(clusters.test_speakers),
            groups=_group_by_id(clusters.test_groups),
            matches=_group_by_id(clusters.test_matches),
            fewest_for_auc=clusters.fewest_for_auc,
        )

    def matches_in(self, fold: FoldPredictions) -> np.ndarray:
        return np.unique([self.matches[id_] for id_ in fold.ids], return_inverse=True)[1]

    def answers_only(self) -> "Predictions":
        return replace(self, folds=[replace(fold, probabilities=None) for fold in self.folds])

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.concatenate([fold.labels for fold in self.folds]) if self.all_labels is None else self.all_labels

    def score(self, labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Scores:
        """Scores some of the system's samples, in the metrics that suit the labels of all of them."""
        left_out = set() if self.classes else without_meaning(self._labels)
        scores = score(labels, predictions, weights, self.class_count)
        return {metric: values for metric, values in scores.items() if metric not in left_out}

    def side_of(self, values: np.ndarray) -> np.ndarray:
        """Returns -1 for a regression's values below the midpoint of the labels, 1 above it, and 0 on it."""
        return np.sign(values - midpoint(self._labels)).astype(int)

    def differ(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """Says for each sample whether two answers are different classes, or different sets of labels."""
        unequal = these != those
        return unequal.any(-1) if self.multi_label else unequal

    def name_of(self, value: Any) -> Label:
        """Returns one sample's label or prediction as the dataset writes it."""
        if not self.classes:
            return float(value)
        if self.multi_label:
            return label_text([str(self.classes[number]) for number in np.flatnonzero(value)])
        return self.classes[int(value)]

    def pooled(self) -> FoldPredictions:
        """Joins all folds into one, in the order of the ids."""
        ids = [id_ for fold in self.folds for id_ in fold.ids]
        order = np.argsort(ids)
        probabilities = [fold.probabilities for fold in self.folds if fold.probabilities is not None]
        return FoldPredictions(
            [ids[i] for i in order],
            np.concatenate([fold.labels for fold in self.folds])[order],
            np.concatenate([fold.predictions for fold in self.folds], 1)[:, order],
            np.concatenate(probabilities, 1)[:, order] if probabilities else None,
        )


Row = dict[str, str]


def _rows(system: Predictions, fold: FoldPredictions, seed: int) -> Iterator[list[Any]]:
    for n, id_ in enumerate(fold.ids):
        label = system.name_of(fold.labels[n]) if len(fold.labels) else ""
        probabilities = [""] * len(system.classes or [])
        if fold.probabilities is not None:
            probabilities = [f"{value:.{DECIMALS}f}" for value in fold.probabilities[seed, n]]
        yield [id_, label, system.name_of(fold.predictions[seed, n]), *probabilities]


def to_csv(systems: Mapping[str, Predictions]) -> str:
    """Writes `predictions.csv`: a row for each scored system, seed and test sample. A withheld label is empty."""
    systems = {name: system for name, system in systems.items() if is_scored(system.outside)}
    classes = next(iter(systems.values())).classes or []
    rows: list[list[Any]] = [["model", "seed", "fold", "id", "label", "prediction", *(f"p_{c}" for c in classes)]]
    for name, system in systems.items():
        for position, seed in enumerate(system.seeds):
            for number, fold in [*enumerate(system.folds), *system.unlabelled.items()]:
                rows += [[name, seed, number, *row] for row in _rows(system, fold, position)]
    return csv_text(rows)


def _values(rows: list[Row], column: str, names: list[str], multi_label: bool) -> np.ndarray:
    cells = [row[column] for row in rows]
    if multi_label:
        return np.array([[name in cell.split(", ") for name in names] for cell in cells], int)
    return np.array([names.index(cell) if names else float(cell) for cell in cells])


def _fold(by_seed: list[list[Row]], names: list[str], multi_label: bool) -> FoldPredictions:
    labels = _values(by_seed[0], "label", names, multi_label)
    predictions = np.stack([_values(rows, "prediction", names, multi_label) for rows in by_seed])
    cells = [[[row[f"p_{name}"] for name in names] for row in rows] for rows in by_seed]
    probabilities = np.array(cells, float) if names and cells[0][0][0] else None
    return FoldPredictions([row["id"] for row in by_seed[0]], labels, predictions, probabilities)


def from_csv(text: str, classes: list[Label] | None, multi_label: bool = False) -> dict[str, Predictions]:
    """Reads `predictions.csv`, without the samples that have no label."""
    names = [str(label) for label in classes or []]
    grouped: dict[str, dict[int, dict[int, list[Row]]]] = defaultdict(lambda: defaultdict(dict))
    for raw in csv.DictReader(io.StringIO(text)):
        row = {column: cell.removeprefix("'") for column, cell in raw.items()}
        if row["label"]:
            grouped[row["model"]][int(row["fold"])].setdefault(int(row["seed"]), []).append(row)
    systems = {}
    for name, by_fold in grouped.items():
        folds = [_fold(list(by_seed.values()), names, multi_label) for by_seed in by_fold.values()]
        systems[name] = Predictions(folds, list(by_fold[0]), classes)
    return systems
