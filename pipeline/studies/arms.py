"""Training a study's arms, but for those that are the full model under another name."""

from collections import defaultdict
from dataclasses import dataclass

import models
from pipeline.evaluation.predictions import Predictions
from pipeline.stages.sequence import scratch_features, sections
from pipeline.storage.files import Json, digest
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import Sample
from pipeline.storage.results import FoldResult
from pipeline.storage.workspace import Workspace
from pipeline.studies.declaration import FULL, Arm
from pipeline.training.cross_validation import plan, result_of, train_missing
from pipeline.training.job import FoldJob
from pipeline.training.train_params import Train


@dataclass(frozen=True)
class Outcome:
    arm: Arm
    description: Json  # as a checkpoint's
    results: list[FoldResult]
    predictions: Predictions
    samples: dict[str, Sample]  # those that were tested
    split: Json
    same_as_full: bool

    @property
    def title(self) -> str:
        return models.config_class(self.arm.model).title


def _effect(job: FoldJob) -> str:
    """The job's key, had it only the settings that make a difference."""
    config = models.config_class(job.description["model"]).model_validate(job.description["config"])
    return job.key_with(config.in_effect(list(job.description["dims"]["widths"])))


def train_arms(arms: list[Arm], workspace: Workspace) -> tuple[list[Outcome], int]:
    """The outcomes in the arms' order, and how many folds had to be trained. The full models come first in `arms`."""
    groups, outcomes, trained = defaultdict(list), {}, 0
    full_jobs: dict[str, list[FoldJob]] = {}  # by their effect
    for position, arm in enumerate(arms):
        groups[digest(arm.params.only(sections()).values)].append(position)
    for positions in groups.values():
        plans, repeats = {}, set()
        with scratch_features(arms[positions[0]].params, workspace) as scratch:
            for i in positions:
                jobs = plan(arms[i].model, arms[i].params, scratch, keep_weights=False)
                effect = digest([_effect(job) for job in jobs])
                if arms[i].variant == FULL:
                    full_jobs[effect] = jobs
                elif effect in full_jobs:
                    jobs = full_jobs[effect]
                    repeats.add(i)
                plans[i] = jobs
            trained += train_missing([job for jobs in plans.values() for job in jobs], "training")
            folds, dataset, split = read_folds(scratch.features)
        samples = {sample.id: sample for fold in folds for sample in fold.test}
        for i, jobs in plans.items():
            results = [result_of(job) for job in jobs]
            predictions = Predictions.of(results, folds, dataset, split)
            description = jobs[0].description | {"by_fold": arms[i].params[Train].by_fold}
            outcomes[i] = Outcome(arms[i], description, results, predictions, samples, split, i in repeats)
    return [outcomes[position] for position in range(len(arms))], trained
