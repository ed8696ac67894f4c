"""`reports/index.html`: the full report, the figures and every error, in one file."""

from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.evaluation.predictions import Predictions
from pipeline.reports.analyses import analyses
from pipeline.reports.document import Block, Heading, to_html
from pipeline.reports.figures import confusion, loss_curves, reliability, watched_curves
from pipeline.reports.summary import full_report, title
from pipeline.storage.files import Json
from pipeline.storage.manifest import Dataset, Sample
from pipeline.storage.results import FoldResult


def _errors(model: str, system: Predictions, samples: Mapping[str, Sample]) -> list[Json]:
    """The samples that any seed got wrong. For a regression, wrong is the other sign.

    The surest mistakes come first: the confidence is the mean probability that the seeds gave the wrong answer.
    """
    pooled = system.pooled()
    predictions = pooled.predictions
    wrong = predictions != pooled.labels if system.classes else (predictions * pooled.labels < 0)
    errors: list[Json] = []
    for n in np.flatnonzero(wrong.any(0)):
        answer, p = predictions[wrong[:, n].argmax(), n], pooled.probabilities
        errors.append(
            {
                "model": model,
                "sample": samples[pooled.ids[n]],
                "label": system.name_of(pooled.labels[n]),
                "prediction": system.name_of(answer),
                "confidence": None if p is None else float(p[:, n, answer].mean()),
                "seeds": f"{wrong[:, n].sum()} of {len(predictions)}",
            }
        )
    return sorted(errors, key=lambda error: -(error["confidence"] or 0))


def page_blocks(
    details: Json,
    descriptions: Mapping[str, Json],
    runs: Mapping[str, Sequence[FoldResult]],
    systems: Mapping[str, Predictions],
    samples: Mapping[str, Sample],
    dataset: Dataset,
) -> list[Block]:
    titles, blocks = details["models"], full_report(details)
    blocks += [Heading("Training and mistakes"), loss_curves({titles[m]: runs[m] for m in titles})]
    blocks += [figure for m in titles for figure in watched_curves(titles[m], runs[m])]
    blocks.append(confusion({titles[m]: systems[m] for m in titles}))
    if dataset.classes:
        blocks.append(reliability({titles[m]: details["systems"][m]["calibration"] for m in titles}))
    blocks += [
        Heading("Analyses"),
        *(figure for m in titles for figure in analyses(descriptions[m], runs[m], samples, dataset)),
    ]
    return blocks


def page(details: Json, blocks: list[Block], systems: Mapping[str, Predictions], samples: Mapping[str, Sample]) -> str:
    titles = details["models"]
    errors = [error for m in titles for error in _errors(titles[m], systems[m], samples)]
    return to_html("report.html", title(details), blocks, errors=errors, models=list(titles.values()))
