"""A system's gain from an input, beyond what it gains from another line's of the same speaker and format.

N lines, Q yes-or-no questions that an AUC judges.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from pipeline.evaluation.metrics.statistics import estimates, rounded
from pipeline.evaluation.metrics.uncertainty import Estimate, holm
from pipeline.evaluation.predictions import FoldPredictions, Predictions
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset, Fold, SplitDescription
from pipeline.schema.delivery import Difference, Finding
from pipeline.schema.sample import Sample
from pipeline.storage.folds import target_values
from pipeline.storage.label_scale import midpoint
from pipeline.storage.results import FoldResult

WORDS = "words"
PROBE_SWAPS = 20
PENALTIES = np.logspace(-2, 2, 9)
# Of the inputs beside the words. Without the small one, a useless input would drag the control below the words alone.
WEIGHTS = (0.25, 1)
LENGTH_CUTS = (1 / 3, 2 / 3)

Outputs = list[np.ndarray]  # for each fold, a row of Q scores for each test line


@dataclass(frozen=True)
class Lines:
    """The labelled lines of a split. Any task is scored as yes-or-no questions, so that it has an AUC."""

    folds: list[Fold]
    dataset: Dataset
    split: SplitDescription

    @staticmethod
    def of(folds: Sequence[Fold], dataset: Dataset, split: SplitDescription) -> "Lines":
        labelled = [replace(fold, test=[line for line in fold.test if dataset.task in line.labels]) for fold in folds]
        lines = Lines(labelled, dataset, split)
        if not any(fold.judged_by_auc(1).any() for fold in lines.unanswered.folds):
            raise DeadpanError(
                f"no test part of {dataset.name} has lines with different {dataset.task} labels, so nothing can be "
                "scored. Add labelled lines, or choose another split.protocol."
            )
        return lines

    @cached_property
    def samples(self) -> list[Sample]:
        return list({sample.id: sample for fold in self.folds for sample in fold.samples}.values())

    @cached_property
    def position(self) -> dict[str, int]:
        return {sample.id: number for number, sample in enumerate(self.samples)}

    def rows(self, samples: Sequence[Sample]) -> list[int]:
        return [self.position[sample.id] for sample in samples]

    @cached_property
    def strata(self) -> np.ndarray:
        """N numbers, equal for lines of one show, speaker and file format."""
        names = [repr((sample.show.casefold(), sample.speaker_key, sample.formats)) for sample in self.samples]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def word_counts(self) -> np.ndarray:
        return np.array([len(sample.utterance.split()) for sample in self.samples])

    @cached_property
    def truths(self) -> np.ndarray:
        """N Q zeros and ones: the second of two classes, each of several, or whether a value is above the midpoint."""
        values = target_values(self.samples, self.dataset)
        if not self.dataset.classes:
            above = values > midpoint(values)
            return (above if above.any() else values == values.max())[:, None].astype(int)
        if self.dataset.multi_label:
            return values
        return self.of_questions(np.eye(len(self.dataset.classes), dtype=int)[values])

    def of_questions(self, by_class: np.ndarray) -> np.ndarray:
        """Keeps the Q columns of a table that has one for each class."""
        return by_class[:, 1:] if by_class.shape[1] == 2 and not self.dataset.multi_label else by_class

    @cached_property
    def unanswered(self) -> Predictions:
        """The test lines without any scores. A matched pair also shares its third of the lines' numbers of words."""
        results = [
            FoldResult(0, number, [sample.id for sample in fold.test], {"prediction": np.zeros(len(fold.test))})
            for number, fold in enumerate(self.folds)
        ]
        system = Predictions.of(results, self.folds, self.dataset, self.split)
        thirds = np.searchsorted(np.quantile(self.word_counts, LENGTH_CUTS), self.word_counts)
        matches = {id_: f"{self.strata[row]} {thirds[row]}" for id_, row in self.position.items()}
        has_one_question = self.truths.shape[1] == 1
        truths = self.truths[:, 0] if has_one_question else self.truths
        folds = [replace(fold, labels=truths[[self.position[id_] for id_ in fold.ids]]) for fold in system.folds]
        classes = self.dataset.classes or [0, 1]
        return replace(system, folds=folds, classes=classes, matches=matches, all_labels=None)

    def predictions(self, draws: Sequence[Outputs]) -> Predictions:
        """Gathers a system's scores, which lie between 0 and 1. Each draw of the swaps takes the place of a seed."""
        scored = [np.stack(by_draw) for by_draw in zip(*draws, strict=True) if len(by_draw[0])]
        folds = []
        for fold, scores in zip(self.unanswered.folds, scored, strict=True):
            if fold.labels.ndim == 1:
                both = np.concatenate([1 - scores, scores], 2)
                folds.append(FoldPredictions(fold.ids, fold.labels, both.argmax(2), both))
            else:
                folds.append(FoldPredictions(fold.ids, fold.labels, (scores >= 0.5).astype(int), scores))
        return replace(self.unanswered, folds=folds, seeds=list(range(len(draws))))


def donors(strata: np.ndarray, draw: int) -> np.ndarray:
    """Returns the line whose input each line gets: a random permutation within each stratum.

    A line may draw itself. If it could not, a speaker's two lines would always trade, and a probe could learn that.
    """
    chosen = np.empty(len(strata), int)
    chosen[np.argsort(strata, kind="stable")] = np.lexsort((np.random.default_rng(draw).random(len(strata)), strata))
    return chosen


# The inputs beside the words, and those of them that are swapped -> predictions, with a seed for each draw of the swaps
System = Callable[[Sequence[str], Sequence[str]], Predictions]


@dataclass(frozen=True)
class Probe:
    """A ridge regression that is fitted anew after each swap, so that its control has learned all of the identity."""

    lines: Lines
    blocks: Mapping[str, np.ndarray]  # N rows, by input
    cores: int = 1

    def _outputs(self, candidates: list[np.ndarray]) -> Outputs:
        """Each fold chooses its penalty, and one of these weightings of the inputs, by leaving out training lines."""
        truths = self.lines.truths
        outputs = []
        for fold in self.lines.folds:
            known = self.lines.rows(fold.train + fold.valid)
            fits = [(RidgeCV(PENALTIES).fit(inputs[known], truths[known]), inputs) for inputs in candidates]
            model, inputs = max(fits, key=lambda fit: fit[0].best_score_)
            fitted = model.predict(inputs).reshape(truths.shape)[self.lines.rows(fold.test)]
            outputs.append(expit(4 * (fitted - 0.5)).round(9))  # so that equal inputs tie
        return outputs

    def __call__(self, given: Sequence[str], swapped: Sequence[str]) -> Predictions:
        words = np.c_[np.ones(len(self.lines.samples)), self.blocks[WORDS]]  # which has a column if no word varies

        def outputs(draw: int) -> Outputs:
            rows = donors(self.lines.strata, draw)
            blocks = [self.blocks[name][rows] if name in swapped else self.blocks[name] for name in given]
            weighted = [np.hstack([words, *(weight * block for block in blocks)]) for weight in WEIGHTS]
            return self._outputs(weighted)

        with threadpool_limits(1), ThreadPoolExecutor(self.cores) as threads:  # one fit is too small to share out
            return self.lines.predictions(list(threads.map(outputs, range(PROBE_SWAPS if swapped else 1))))


@dataclass(frozen=True)
class Arm:
    """A system on some inputs, and its control. The estimates are by metric."""

    real: Predictions
    swapped: Predictions | None
    own: dict[str, Estimate]
    control: dict[str, Estimate]

    def beyond(self, reference: Mapping[str, Estimate], metric: str) -> Estimate | None:
        return self.own[metric] - reference[metric] if metric in self.own else None


def run_arm(system: System, given: Sequence[str], swapped: Sequence[str], resamples: int) -> Arm:
    """Scores a system on the words and the `given` inputs, and again with the `swapped` ones swapped.

    Resampling the test lines does not show how much luck in the pairing of inputs and labels moves a fitted system's
    score. The swaps do: if only identity mattered, the real pairing would be one more of them. So the variance of one
    swap, and that of their mean, are added to the real score's.
    """
    real = system(given, ())
    own = estimates(real, resamples)
    if not swapped:
        return Arm(real, None, own, {})
    control = system(given, swapped)
    of_control = estimates(control, resamples)
    for metric, estimate in of_control.items():
        (draws,) = estimate.by_seed
        widened = {draw: score * (len(draws) + 1) ** 0.5 for draw, score in draws.items()}  # seeds count as a mean
        own[metric] = replace(own[metric], by_seed=(widened,))
        of_control[metric] = replace(estimate, by_seed=())
    return Arm(real, control, own, of_control)


def tested(changes: Mapping[str, Estimate | None]) -> dict[str, Difference]:
    """Tests each difference in AUC against 0, with Holm's correction for their number."""
    known = {name: change for name, change in changes.items() if change}
    ps = [change.p(change.p_of_resamples(0)) for change in known.values()]
    found = {}
    for (name, change), p, p_holm in zip(known.items(), ps, holm(ps), strict=True):
        gain, low, high = rounded(change, "auc", is_difference=True)
        found[name] = Difference(gain=gain, low=low, high=high, p=round(p, 4), p_holm=p_holm)
    return found


def findings(arms: Mapping[str, Arm], words: Arm) -> dict[str, Finding]:
    """Compares each arm with its control, and with the words alone."""

    def against(metric: str, is_controlled: bool) -> dict[str, Difference]:
        references = {name: arm.control if is_controlled and arm.control else words.own for name, arm in arms.items()}
        return tested({name: arm.beyond(references[name], metric) for name, arm in arms.items()})

    gains = against("auc", is_controlled=True)
    matched = against("auc_matched", is_controlled=True)
    over_words = against("auc", is_controlled=False)
    over_words_matched = against("auc_matched", is_controlled=False)
    return {
        name: Finding(
            **dict(gains[name]),
            auc=round(arm.own["auc"].value, 2),
            auc_swapped=round(arm.control["auc"].value, 2) if arm.control else None,
            matched=matched.get(name),
            over_words=over_words[name],
            over_words_matched=over_words_matched.get(name),
        )
        for name, arm in arms.items()
    }


def losses(arms: Mapping[str, Arm], unchanged: Arm) -> dict[str, Difference]:
    """Returns how much of the gain of `unchanged` each arm lacks. All arms have the same swaps, so these are paired."""
    gain = unchanged.own["auc"] - unchanged.control["auc"]
    return tested({name: gain - (arm.own["auc"] - arm.control["auc"]) for name, arm in arms.items()})
