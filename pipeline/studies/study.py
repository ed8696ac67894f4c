"""`deadpan study`: train every arm through the fold cache, and compare each with its full model."""

from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

import models
from pipeline.core.files import Json, digest, write_text
from pipeline.core.params import Params, parse_overrides
from pipeline.core.settings import Report, Train
from pipeline.core.workspace import Workspace
from pipeline.evaluation.folds import read_folds
from pipeline.evaluation.metrics import headline
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.statistics import estimate, on_subset, paired
from pipeline.features import scratch_features, sections
from pipeline.reports.document import Block, Paragraph, to_markdown
from pipeline.reports.summary import notices
from pipeline.studies.declaration import FOLDER, FULL, Arm, expand, find, read_study
from pipeline.studies.table import as_csv, as_plot, as_table
from pipeline.training.folds import plan, result_of, train_missing


@dataclass(frozen=True)
class Outcome:
    arm: Arm
    predictions: Predictions
    sarcastic: set[str]
    features: Json
    protocol: str


def train_arms(arms: list[Arm], workspace: Workspace) -> tuple[list[Outcome], int]:
    """The outcomes in the arms' order, and how many folds had to be trained."""
    groups, outcomes, trained = defaultdict(list), {}, 0
    for position, arm in enumerate(arms):
        groups[digest(arm.params.only(sections()).values)].append(position)
    for positions in groups.values():
        with scratch_features(arms[positions[0]].params, workspace) as scratch:
            plans = {i: plan(arms[i].model, arms[i].params, scratch, keep_weights=False) for i in positions}
            trained += train_missing([job for jobs in plans.values() for job in jobs], "training")
            folds, dataset, split = read_folds(scratch.features)
        sarcastic = {sample.id for fold in folds for sample in fold.test if sample.labels.get("sarcasm") == 1}
        for i, jobs in plans.items():
            predictions = Predictions.of([result_of(job) for job in jobs], folds, dataset)
            outcomes[i] = Outcome(arms[i], predictions, sarcastic, jobs[0].description["features"], split["protocol"])
    return [outcomes[position] for position in range(len(arms))], trained


def _row(outcome: Outcome, outcomes: list[Outcome], resamples: int) -> Json:
    arm, system = outcome.arm, outcome.predictions
    metric, pooled = headline(system.class_count), system.pooled()
    full = next((o for o in outcomes if (o.arm.variant, o.arm.model) == (FULL, arm.model)), outcomes[0])
    test = None if full is outcome else paired(system, full.predictions, resamples)
    sarcastic = np.isin(pooled.ids, list(outcome.sarcastic))
    by_subset = sarcastic.any() and outcome.features["dataset"]["task"] != "sarcasm"
    return {
        "model": models.config_class(arm.model).title,
        "variant": arm.variant,
        "metric": metric,
        "score": estimate(system, resamples)["overall"][metric],
        "sarcastic": on_subset(system, pooled, sarcastic)[metric] if by_subset else None,
        "difference": test and test["difference"][metric],
        "p": test and test["p"][metric],
        "remark": "reference" if full is outcome else "other test samples" if not test else "pooled" * test["pooled"],
    }


def study(name: str | None, settings: list[str]) -> None:
    base, workspace = Params.load().overridden(parse_overrides(settings)), Workspace.current()
    if name is None:
        print("\n".join(f"{path.stem:18}{read_study(path).title}" for path in sorted(FOLDER.glob("*.yaml"))))
        return
    path = find(name)
    declared = read_study(path)
    arms, skipped = expand(declared, base, path)
    outcomes, trained = train_arms(arms, workspace)
    rows = [_row(outcome, outcomes, base[Report].resamples) for outcome in outcomes]
    titles = [row["model"] for row in rows]
    rows.sort(key=lambda row: titles.index(row["model"]))

    dataset, encoders = outcomes[0].features["dataset"], outcomes[0].features["encoders"]
    title = f"{declared.title}: {dataset['task']} on {dataset['name']}" + " (synthetic)" * dataset["synthetic"]
    about = (
        f"Modalities: {', '.join(dataset['modalities'])}. Protocol: {outcomes[0].protocol}. "
        f"Seeds: {', '.join(map(str, base[Train].seeds))}. Overrides: {', '.join(settings) or 'nothing'}. "
        f"Data: {dataset['fingerprint']}. Encoders: {', '.join(encoder['name'] for encoder in encoders.values())}."
    )
    method = "95% bootstrap intervals. p is from a paired permutation test, uncorrected for the number of variants."
    method += " Pooled: the folds differ, so all samples are compared at once." * any(
        r["remark"] == "pooled" for r in rows
    )
    blocks: list[Block] = [
        *notices(dataset, encoders),
        Paragraph(about),
        as_table(rows),
        *map(Paragraph, [method, *skipped]),
    ]
    text, folder = to_markdown(title, blocks), workspace.reports / "studies"
    write_text(folder / f"{path.stem}.svg", as_plot(title, rows))
    write_text(folder / f"{path.stem}.csv", as_csv(rows))
    write_text(folder / f"{path.stem}.md", f"{text}\n![The scores with their intervals]({quote(path.stem)}.svg)\n")
    print(f"{text}\nTrained {trained} folds; the rest were cached. Wrote reports/studies/{path.stem}.md, .csv, .svg.")
