"""What differs between two revisions' results. It runs where no plotting library is installed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.evaluation.metrics.scores import SECONDARY, TITLES, in_order
from pipeline.evaluation.metrics.statistics import over_seeds, paired
from pipeline.evaluation.metrics.uncertainty import holm
from pipeline.evaluation.predictions import Predictions
from pipeline.provenance import differences
from pipeline.reports.document import Block, Heading, Notice, Paragraph, Table, interval, mean_and_sd, number, p_value
from pipeline.reports.notices import notices, pretraining_notices
from pipeline.reports.results_table import score_text
from pipeline.schema.provenance import Provenance
from pipeline.schema.report_data import RunSummary
from pipeline.schema.report_scores import PairedTest, Score
from pipeline.schema.sample import Label

FLIPS_SHOWN = 100

Tests = Mapping[str, PairedTest | None]  # for each model of both revisions; None where it cannot be paired


@dataclass(frozen=True)
class Revision:
    name: str
    summary: RunSummary
    systems: dict[str, Predictions]
    stages: dict[str, Provenance]  # by DVC's names for them; empty where the revision does not record them

    def scores(self, model: str) -> dict[str, Score]:
        """Returns a model's main scores, or nothing if the revision lacks that model."""
        if model not in self.summary.models:
            return {}
        overall = self.summary.systems[model].overall
        sds = {metric: spread.sd for metric, spread in over_seeds(self.systems[model]).items()}
        return {metric: Score.of(overall[metric], sds.get(metric)) for metric in overall if metric not in SECONDARY}


class Flip(NamedTuple):
    model: str
    id: str
    label: Label
    before: Label
    after: Label
    was_right: bool
    is_right: bool

    @property
    def outcome(self) -> str:
        if self.is_right:
            return "fixed"
        return "broken" if self.was_right else "still wrong"


def _differences_in_data(old: RunSummary, new: RunSummary) -> list[Block]:
    datasets = [old.dataset, new.dataset]
    other_labels = len({(dataset.fingerprint, dataset.task) for dataset in datasets}) > 1
    other_media = len({dataset.media_fingerprint for dataset in datasets if dataset.media_fingerprint}) > 1
    blocks: list[Block] = []
    if other_labels or other_media:
        both = " and ".join(f"{d.task} on {d.name} ({d.fingerprint} {d.media_fingerprint})" for d in datasets)
        blocks.append(Notice(f"The two revisions used different data: {both}."))
    if old.split.fingerprint != new.split.fingerprint:
        both = " and ".join(f"{split.protocol} ({split.fingerprint})" for split in (old.split, new.split))
        blocks.append(Notice(f"The two revisions used different splits: {both}."))
    return blocks


def _settings(revision: Revision, with_stages: bool) -> dict[str, Any]:
    """Returns a revision's params and weights. Its stages record params that the report does not."""
    summary = revision.summary
    of_stages = {name: value for stage in revision.stages.values() for name, value in stage.params.items()}
    weights = {f"{param} (weights)": f"{used.name}@{used.revision[:12]}" for param, used in summary.encoders.items()}
    return (of_stages if with_stages else {}) | summary.params | weights


def _other_changes(old: Revision, new: Revision) -> list[list[str]]:
    """Lists each change in the code, the user's files, the libraries and the release, with the stages that it is in."""
    stages_by_change = defaultdict(list)
    shared = [stage for stage in new.stages if stage in old.stages]
    for stage in shared:
        for change in differences(old.stages[stage], new.stages[stage], ("release", "code", "inputs", "libraries")):
            stages_by_change[change].append(stage)
    return [[change, "all" if stages == shared else ", ".join(stages)] for change, stages in stages_by_change.items()]


def _what_changed(old: Revision, new: Revision) -> list[Block]:
    unrecorded = [revision.name for revision in (old, new) if not revision.stages]
    before = _settings(old, with_stages=not unrecorded)
    after = _settings(new, with_stages=not unrecorded)
    params = [
        [name, before[name], after[name]] for name in sorted(before.keys() & after) if before[name] != after[name]
    ]
    others = _other_changes(old, new)
    blocks: list[Block] = [Heading("What changed")]
    if params:
        blocks.append(Table(["Param", old.name, new.name], params))
    if others:
        blocks.append(Table(["Changed, besides any params", "In the stages"], others))
    if len(unrecorded) == 1:
        blocks.append(Notice(f"The release changed: the reports of {unrecorded[0]} are from before deadpan 0.5."))
    elif unrecorded:
        blocks.append(Notice("Neither revision records its code, so the code and the release may differ too."))
    elif not (params or others):
        blocks.append(Paragraph("The params, the code, the libraries and the release are the same."))
    return blocks


def _joint_answers(system: Predictions, by_seed: np.ndarray) -> np.ndarray:
    """Returns the seeds' majority, label by label where a sample has several. A regression's answer is its side."""
    if not system.classes:
        return system.side_of(by_seed.mean(0))
    if system.multi_label:
        return (by_seed.mean(0) > 0.5).astype(int)
    return np.eye(len(system.classes))[by_seed].sum(0).argmax(1)


def _flips(title: str, old: Predictions, new: Predictions) -> list[Flip]:
    pooled = new.pooled()
    before = _joint_answers(new, old.pooled().predictions)
    after = _joint_answers(new, pooled.predictions)
    truth = _joint_answers(new, pooled.labels[None])
    return [
        Flip(
            model=title,
            id=pooled.ids[n],
            label=new.name_of(pooled.labels[n]),
            before=new.name_of(before[n]),
            after=new.name_of(after[n]),
            was_right=not new.differ(before[n], truth[n]),
            is_right=not new.differ(after[n], truth[n]),
        )
        for n in np.flatnonzero(new.differ(before, after))
    ]


def _flip_blocks(flips: list[Flip]) -> list[Block]:
    fixed = sum(flip.is_right for flip in flips)
    broken = sum(flip.was_right for flip in flips)
    blocks: list[Block] = [
        Heading("Samples that flipped"),
        Paragraph(f"{len(flips)} paired predictions flipped: {fixed} fixed, {broken} broken."),
    ]
    if flips:
        title = "The samples" if len(flips) <= FLIPS_SHOWN else f"The first {FLIPS_SHOWN}"
        rows = [
            [flip.model, flip.id, flip.label, flip.before, flip.after, flip.outcome] for flip in flips[:FLIPS_SHOWN]
        ]
        blocks.append(Table(["Model", "Sample", "Label", "Before", "After", "Verdict"], rows, title))
    return blocks


def _corrected_p(tests: Tests, model: str, metric: str) -> float:
    """Returns a model's p in one metric, corrected for the number of models."""
    ps = {name: test.p[metric] for name, test in tests.items() if test and metric in test.p}
    return dict(zip(ps, holm(list(ps.values())), strict=True))[model]


def _change(before: Score, after: Score, tests: Tests, model: str, metric: str) -> list[str]:
    test = tests[model]
    if test is None:
        return ["not paired", ""]
    if metric not in test.p:
        return [f"{number(after.mean - before.mean, metric, '+')}, not tested", ""]
    return [interval(test.difference[metric], metric, "+"), p_value(_corrected_p(tests, model, metric))]


def _metrics_table(old: Revision, new: Revision, tests: Tests) -> Table:
    """Lists each model's scores in both revisions. A score that only one has keeps its own interval."""
    rows = []
    for model, title in (old.summary.models | new.summary.models).items():
        before = old.scores(model)
        after = new.scores(model)
        for metric in in_order(before.keys() | after):
            if metric in before and metric in after:
                cells = [mean_and_sd(scores[metric].mean, scores[metric].sd, metric) for scores in (before, after)]
                cells += _change(before[metric], after[metric], tests, model, metric)
            else:
                cells = [score_text(scores.get(metric), metric) for scores in (before, after)]
                cells += ["added" if metric in after else "removed", ""]
            rows.append([title, TITLES[metric], *cells])
    return Table(["Model", "Metric", old.name, new.name, "Change (95% interval)", "p (Holm)"], rows)


def _remarks(old: Revision, new: Revision, tests: Tests) -> list[Paragraph]:
    remarks = []
    for model, title in (old.summary.models | new.summary.models).items():
        if model not in tests:
            remarks.append(f"{title} is only in {old.name if model in old.summary.models else new.name}.")
        elif not (test := tests[model]):
            remarks.append("The test samples or their labels differ, so nothing can be paired.")
        else:
            if old.systems[model].ranks != new.systems[model].ranks:
                remarks.append("One revision's reports hold no probabilities, so the AUCs are not tested.")
            if test.pooled:
                remarks.append("The folds differ, so the changes are over the pooled test samples.")
    return [Paragraph(remark) for remark in dict.fromkeys(remarks)]


def comparison_blocks(old: Revision, new: Revision) -> list[Block]:
    resamples = new.summary.params["report.resamples"]
    shared = [model for model in old.summary.models if model in new.summary.models]
    tests = {model: paired(new.systems[model], old.systems[model], resamples) for model in shared}
    flips = [
        flip
        for model in shared
        if tests[model]
        for flip in _flips(new.summary.models[model], old.systems[model], new.systems[model])
    ]
    warnings = []
    for revision in (new, old):
        summary = revision.summary
        titles = {model: f"In {revision.name}, {title}" for model, title in summary.models.items()}
        warnings += [*notices(summary.dataset, summary.encoders), *pretraining_notices(titles, summary.pretrained)]
    return [
        *dict.fromkeys(warnings),
        *_differences_in_data(old.summary, new.summary),
        *_what_changed(old, new),
        Heading("Metrics"),
        _metrics_table(old, new, tests),
        *_remarks(old, new, tests),
        *_flip_blocks(flips),
    ]
