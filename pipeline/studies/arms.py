"""A study's arms: training each, and scoring it against its reference."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from pipeline.evaluation.assessment import SUBSETS, by_class, by_group, subsets
from pipeline.evaluation.baselines.baseline_systems import baseline_title, baselines, results_on_folds
from pipeline.evaluation.metrics.scores import TITLES
from pipeline.evaluation.metrics.statistics import matched_pairs, paired, seed_spread, with_spread, with_tests
from pipeline.evaluation.predictions import Predictions
from pipeline.messages.errors import DeadpanError
from pipeline.reports.report_files import stored_answers, stored_folds, stored_probabilities
from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.dataset import Dataset, Fold, SplitDescription
from pipeline.schema.report_data import StudyRow, StudySamples
from pipeline.schema.report_scores import PairedTest, Score
from pipeline.schema.sample import Sample
from pipeline.stages.launching.sequence import scratch_features, sections
from pipeline.storage.feature_tables import read_feature_info
from pipeline.storage.files import digest
from pipeline.storage.folds import for_validation, read_folds
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace
from pipeline.studies.declaration import FULL, Arm
from pipeline.training.cross_validation import plan, result_of, train_missing
from pipeline.training.job import FoldJob, model_config


@dataclass(frozen=True)
class Outcome:
    arm: Arm
    features: FeatureInfo
    results: list[FoldResult]
    predictions: Predictions
    samples: dict[str, Sample]  # those that were tested
    split: SplitDescription
    same_as_full: bool
    jobs: list[FoldJob]  # of the results; a baseline has none

    @property
    def title(self) -> str:
        return self.jobs[0].info.title if self.jobs else baseline_title(self.arm.model)


def _effect(job: FoldJob) -> str:
    """Returns the key that the job would have with only the settings that make a difference."""
    return job.key_with(model_config(job.info).in_effect(list(job.info.dims.widths)))


def _best_in_each_fold(jobs: list[FoldJob], candidates: int) -> list[FoldJob]:
    """Keeps each fold's candidate with the least validation loss. `jobs` lists one candidate after another."""
    if candidates == 1:
        return jobs
    size = len(jobs) // candidates
    losses = np.zeros((candidates, max(job.fold for job in jobs) + 1))
    for position, job in enumerate(jobs):
        losses[position // size, job.fold] += result_of(job).log.valid_loss
    best = losses.argmin(0)
    return [jobs[size * best[job.fold] + position] for position, job in enumerate(jobs[:size])]


def _fitted_baseline(name: str, store: Store, folds: list[Fold], dataset: Dataset) -> list[FoldResult]:
    """Fits a probe or an SVM. On one modality, the one on "all" is the one on that modality."""
    known = baselines(store, dataset.modalities)
    if len(dataset.modalities) == 1:
        name = name.replace("_all", f"_{dataset.modalities[0]}")
    if name not in known:
        raise DeadpanError(f"{name} needs a modality that no clip of raw/{dataset.name} has. Remove it from `models`.")
    return results_on_folds(known[name], folds, dataset)


def train_arms(
    arms: list[Arm], workspace: Workspace, on_validation: bool = False, keep_weights: bool = False
) -> tuple[list[Outcome], int]:
    """Returns the arms' outcomes, and how many folds had to be trained. The full models must come first in `arms`.

    An arm that is a full model under another name is not trained. `keep_weights` leaves the full models' in the cache.
    """
    by_features = defaultdict(list)
    for position, arm in enumerate(arms):
        by_features[digest(arm.params.only(sections()).values)].append(position)
    outcomes = {}
    trained = 0
    full_jobs: dict[str, list[FoldJob]] = {}  # by their effect
    for positions in by_features.values():
        plans = {}
        fitted = {}
        repeats = set()
        with scratch_features(arms[positions[0]].params, workspace) as scratch:
            folds, dataset, split = read_folds(scratch.features)
            folds = for_validation(folds) if on_validation else folds
            store = Store(scratch.features / "aligned")
            features = read_feature_info(store)
            for position in positions:
                arm = arms[position]
                jobs = []
                if arm.is_baseline:
                    fitted[position] = _fitted_baseline(arm.model, store, folds, dataset)
                    effect = digest(arm.model, features.fingerprint, dataset.fingerprint, split.params)
                else:
                    keep = keep_weights and arm.variant == FULL
                    for candidate in arm.candidates:
                        jobs += plan(arm.model, candidate, scratch, keep, on_validation)
                    effect = digest([_effect(job) for job in jobs])
                if arm.variant == FULL:
                    full_jobs[effect] = jobs
                elif effect in full_jobs:
                    jobs = full_jobs[effect]
                    repeats.add(position)
                plans[position] = jobs
            trained += train_missing([job for jobs in plans.values() for job in jobs], "training")
        samples = {sample.id: sample for fold in folds for sample in fold.test}
        for position, jobs in plans.items():
            arm = arms[position]
            if arm.is_baseline:
                results = fitted[position]
                predictions = Predictions.of_baseline(results, folds, dataset, split, None)
            else:
                jobs = _best_in_each_fold(jobs, len(arm.candidates))
                results = [result_of(job) for job in jobs]
                predictions = Predictions.of(results, folds, dataset, split).of_model(jobs[0].info)
            outcomes[position] = Outcome(arm, features, results, predictions, samples, split, position in repeats, jobs)
    return [outcomes[position] for position in range(len(arms))], trained


def _subset_scores(outcome: Outcome, metric: str) -> dict[str, Score]:
    """Scores the sarcastic samples and the others. Where sarcasm is the task, each is a class, and gets its F1."""
    if outcome.features.dataset.task == "sarcasm":
        classes = by_class(outcome.predictions)
        found = {name: classes[str(label)].scores["f1"] for label, name in SUBSETS.items()}
    else:
        groups = by_group(outcome.predictions, subsets(outcome.samples))
        found = {name: group.scores[metric] for name, group in groups.items() if metric in group.scores}
    return {name.replace("-", "_"): score for name, score in found.items()}


def _scores(outcome: Outcome, metric: str, resamples: int) -> dict[str, Score]:
    scores = with_spread(outcome.predictions, resamples) | _subset_scores(outcome, metric)
    losses = defaultdict(list)
    for result in outcome.results:
        if result.training:
            losses[result.seed].append(result.log.valid_loss)
    if losses:
        mean, sd = seed_spread(outcome.predictions, [fmean(of_seed) for of_seed in losses.values()], "valid_loss")
        scores["valid_loss"] = Score(mean=mean, sd=sd)
    return scores


def _reference_of(outcome: Outcome, outcomes: list[Outcome], reference: str) -> Outcome:
    """Finds a row's reference: that variant of its own model if there is one, or else the first row of that name."""
    named = [other for other in outcomes if other.arm.variant == reference]
    named = named or [other for other in outcomes if other.arm.model == reference][:1]
    return next((other for other in named if other.arm.model == outcome.arm.model), named[0])


def _remark(outcome: Outcome, reference: Outcome, test: PairedTest | None) -> str:
    if outcome is reference:
        return "reference"
    if outcome.same_as_full:
        return "same as the full model"
    if test is None:
        return "other test samples"
    return "pooled" if test.pooled else ""


def compared(
    outcomes: list[Outcome], reference: str, metric: str, resamples: int
) -> tuple[list[StudyRow], list[StudySamples]]:
    """Returns a row for each outcome, each model's together, and the sets of test samples that the rows refer to."""
    references = [_reference_of(outcome, outcomes, reference) for outcome in outcomes]
    tests = [
        None if outcome is other or outcome.same_as_full else paired(outcome.predictions, other.predictions, resamples)
        for outcome, other in zip(outcomes, references, strict=True)
    ]
    scores = with_tests([_scores(outcome, metric, resamples) for outcome in outcomes], tests, TITLES)
    rows = []
    sample_sets: list[StudySamples] = []
    for outcome, other, test, own_scores in zip(outcomes, references, tests, scores, strict=True):
        system = outcome.predictions
        samples = StudySamples(**dict(system.sample_clusters()), classes=system.classes, folds=stored_folds(system))
        if samples not in sample_sets:
            sample_sets.append(samples)
        counts = [result_of(job).log.parameters or 0 for job in outcome.jobs]
        rows.append(
            StudyRow(
                system=outcome.arm.model,
                variant=outcome.arm.variant,
                title=outcome.title,
                modalities=outcome.features.dataset.modalities,
                trained=system.trained,
                parameters=max(counts, default=0) or None,
                pretrained_on=system.pretrained_on,
                scores=own_scores,
                remark=_remark(outcome, other, test),
                is_reference=outcome is other,
                matched_pairs=matched_pairs(system)[0] if system.ranks else 0,
                samples=sample_sets.index(samples),
                answers=stored_answers(system),
                probabilities=stored_probabilities(system),
            )
        )
    systems = [row.system for row in rows]
    return sorted(rows, key=lambda row: systems.index(row.system)), sample_sets
