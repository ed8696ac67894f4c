"""A study's arms: training each, and scoring it against the full model."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

import models
from pipeline.evaluation.assessment import SUBSETS, by_class, by_group, subsets
from pipeline.evaluation.baselines.baseline_systems import probe, probe_inputs
from pipeline.evaluation.metrics.scores import headline
from pipeline.evaluation.metrics.statistics import matched_pairs, over_seeds, overall, paired
from pipeline.evaluation.metrics.uncertainty import holm
from pipeline.evaluation.predictions import Predictions
from pipeline.schema.checkpoint import ModelInfo
from pipeline.schema.dataset import SplitDescription
from pipeline.schema.report_scores import Interval, PairedTest, SeedSpread
from pipeline.schema.sample import Sample
from pipeline.stages.launching.sequence import scratch_features, sections
from pipeline.storage.files import digest
from pipeline.storage.folds import for_validation, read_folds
from pipeline.storage.results import FoldResult
from pipeline.storage.workspace import Workspace
from pipeline.studies.declaration import FULL, Arm
from pipeline.training.cross_validation import plan, result_of, train_missing
from pipeline.training.job import FoldJob, model_config

# Training a study's arms, but for those that are the full model under another name.


@dataclass(frozen=True)
class Outcome:
    arm: Arm
    info: ModelInfo
    results: list[FoldResult]
    predictions: Predictions
    samples: dict[str, Sample]  # those that were tested
    split: SplitDescription
    same_as_full: bool
    jobs: list[FoldJob]  # of the results
    probe: Predictions | None  # a linear probe on all the modalities, where it was asked for

    @property
    def title(self) -> str:
        return models.config_class(self.arm.model).title


def _effect(job: FoldJob) -> str:
    """The job's key, had it only the settings that make a difference."""
    return job.key_with(model_config(job.info).in_effect(list(job.info.dims.widths)))


def _best_in_each_fold(jobs: list[FoldJob], candidates: int) -> list[FoldJob]:
    """`jobs` are those of one candidate after another. A fold keeps the one with its least validation loss."""
    if candidates == 1:
        return jobs
    size = len(jobs) // candidates
    losses = np.zeros((candidates, max(job.fold for job in jobs) + 1))
    for position, job in enumerate(jobs):
        losses[position // size, job.fold] += result_of(job).log.valid_loss
    best = losses.argmin(0)
    return [jobs[size * best[job.fold] + position] for position, job in enumerate(jobs[:size])]


def _probe(workspace: Workspace) -> Predictions:
    folds, dataset, split = read_folds(workspace.features)
    inputs = probe_inputs(workspace.features, dataset.modalities)
    lines = [inputs[f"utterance.{modality}"] for modality in dataset.modalities]
    results = [
        FoldResult(0, number, [sample.id for sample in fold.test], probe(lines, fold, dataset)[0])
        for number, fold in enumerate(folds)
    ]
    return replace(Predictions.of(results, folds, dataset, split), trained=False)


def train_arms(
    arms: list[Arm],
    workspace: Workspace,
    on_validation: bool = False,
    keep_weights: bool = False,
    with_probe: bool = False,
) -> tuple[list[Outcome], int]:
    """The outcomes in the arms' order, and how many folds had to be trained. The full models come first in `arms`.

    `keep_weights` leaves those of the full models in the cache.
    """
    groups = defaultdict(list)
    outcomes = {}
    trained = 0
    full_jobs: dict[str, list[FoldJob]] = {}  # by their effect
    for position, arm in enumerate(arms):
        groups[digest(arm.params.only(sections()).values)].append(position)
    for positions in groups.values():
        plans = {}
        repeats = set()
        with scratch_features(arms[positions[0]].params, workspace) as scratch:
            for i in positions:
                arm = arms[i]
                keep = keep_weights and arm.variant == FULL
                jobs = []
                for candidate in arm.candidates:
                    jobs += plan(arm.model, candidate, scratch, keep, on_validation)
                effect = digest([_effect(job) for job in jobs])
                if arm.variant == FULL:
                    full_jobs[effect] = jobs
                elif effect in full_jobs:
                    jobs = full_jobs[effect]
                    repeats.add(i)
                plans[i] = jobs
            trained += train_missing([job for jobs in plans.values() for job in jobs], "training")
            folds, dataset, split = read_folds(scratch.features)
            reference = _probe(scratch) if with_probe and 0 in positions else None
        folds = for_validation(folds) if on_validation else folds
        samples = {sample.id: sample for fold in folds for sample in fold.test}
        for i, planned in plans.items():
            jobs = _best_in_each_fold(planned, len(arms[i].candidates))
            results = [result_of(job) for job in jobs]
            predictions = Predictions.of(results, folds, dataset, split)
            outcomes[i] = Outcome(
                arms[i], jobs[0].info, results, predictions, samples, split, i in repeats, jobs, reference
            )
    return [outcomes[position] for position in range(len(arms))], trained


# A study's numbers: each arm's scores, and its test against the full model.


@dataclass(frozen=True)
class StudyRow:
    model: str  # its title
    variant: str
    metric: str  # the one that is tested
    scores: dict[str, Interval]
    over_seeds: dict[str, SeedSpread]
    subsets: dict[str, float]  # the score on the sarcastic samples and on the others, where there are any
    matched_pairs: int
    valid_loss: float | None
    is_reference: bool
    same_as_full: bool
    test: PairedTest | None  # against the full model
    p_holm: float | None = None

    @property
    def score(self) -> Interval:
        return self.scores[self.metric]

    @property
    def pooled(self) -> bool:
        return self.test is not None and self.test.pooled

    def difference(self, metric: str) -> Interval | None:
        return self.test.difference.get(metric) if self.test else None

    def value(self, column: str) -> float | None:
        """Of a metric, a subset, or `valid_loss`."""
        if column == "valid_loss":
            return self.valid_loss
        return self.scores[column].value if column in self.scores else self.subsets.get(column)


def _subset_scores(outcome: Outcome, metric: str) -> dict[str, float]:
    """Where sarcasm is the task, each subset is a class, and gets that class's F1."""
    if outcome.info.features.dataset.task == "sarcasm":
        classes = by_class(outcome.predictions)
        return {name: classes[str(label)].scores["f1"] for label, name in SUBSETS.items()}
    groups = by_group(outcome.predictions, subsets(outcome.samples))
    return {name: group.scores[metric] for name, group in groups.items() if metric in group.scores}


def _against(outcome: Outcome, full: Outcome, metric: str, resamples: int) -> PairedTest | None:
    if outcome is full or outcome.same_as_full:
        return None
    if metric == "auc":
        return paired(outcome.predictions, full.predictions, resamples)
    return paired(outcome.predictions.answers_only(), full.predictions.answers_only(), resamples)


def _row(outcome: Outcome, outcomes: list[Outcome], resamples: int, by_auc: bool) -> StudyRow:
    scores = overall(outcome.predictions, resamples)
    metric = "auc" if by_auc and "auc" in scores else headline(outcome.predictions.class_count)
    full = next((o for o in outcomes if (o.arm.variant, o.arm.model) == (FULL, outcome.arm.model)), outcomes[0])
    losses = [result.log.valid_loss for result in outcome.results if result.training]
    return StudyRow(
        model=outcome.title,
        variant=outcome.arm.variant,
        metric=metric,
        scores=scores,
        over_seeds=over_seeds(outcome.predictions),
        subsets=_subset_scores(outcome, metric),
        matched_pairs=matched_pairs(outcome.predictions)[0] if outcome.predictions.ranks else 0,
        valid_loss=round(fmean(losses), 4) if losses else None,
        is_reference=outcome is full,
        same_as_full=outcome.same_as_full and outcome is not full,
        test=_against(outcome, full, metric, resamples),
    )


def compared(outcomes: list[Outcome], resamples: int, by_auc: bool = False) -> list[StudyRow]:
    """A row for each outcome, with each model's rows together."""
    rows = [_row(outcome, outcomes, resamples, by_auc) for outcome in outcomes]
    corrected = iter(holm([row.test.p[row.metric] for row in rows if row.test]))
    rows = [replace(row, p_holm=next(corrected)) if row.test else row for row in rows]
    titles = [row.model for row in rows]
    return sorted(rows, key=lambda row: titles.index(row.model))
