"""Metrics under sample weights, so that thousands of resamples are one matrix product.

With weights of 1 they are scikit-learn's, as percentages. R resamples, N samples, C classes.
"""

import math
from collections.abc import Collection

import numpy as np

from pipeline.schema.report_scores import CalibrationBin
from pipeline.storage.label_scale import is_signed

Scores = dict[str, np.ndarray]

TITLES = {
    "accuracy": "Accuracy",
    "f1_weighted": "Weighted F1",
    "f1_macro": "Macro F1",
    "f1_micro": "Micro F1",
    "precision_weighted": "Weighted P",
    "recall_weighted": "Weighted R",
    "precision_macro": "Macro P",
    "recall_macro": "Macro R",
    "auc": "AUC",
    "auc_matched": "Matched AUC",
    "mae": "MAE",
    "acc2": "Acc-2",
    "acc2_with_neutral": "Acc-2 with neutral",
    "acc7": "Acc-7",
    "correlation": "Correlation",
    "ece": "ECE",
    "brier": "Brier score",
    "sarcastic": "Sarcastic subset",
    "non_sarcastic": "Non-sarcastic subset",
    "valid_loss": "Loss",
}
CALIBRATION = ("ece", "brier")
OF_STUDIES = ("sarcastic", "non_sarcastic", "valid_loss")  # they have no interval and no test
SECONDARY = ("precision_weighted", "recall_weighted", "precision_macro", "recall_macro")
REGRESSION_METRICS = ("mae", "acc2", "f1_weighted", "acc2_with_neutral", "acc7", "correlation")
CALIBRATION_BINS = 10


def headline(classes: int | None) -> str:
    return "f1_weighted" if classes else "mae"


def gain(metric: str, difference: float) -> float:
    """Returns the difference with its sign turned so that an improvement is positive."""
    return -difference if metric in ("mae", "valid_loss", *CALIBRATION) else difference


def bounds(metric: str) -> tuple[float, float]:
    return {"mae": (0, math.inf), "correlation": (-1, 1), "brier": (0, 2)}.get(metric, (0, 100))


def digits(metric: str) -> int:
    return 3 if metric in ("mae", "correlation", "brier", "valid_loss") else 2


def without_meaning(labels: np.ndarray) -> set[str]:
    """Names the scores of a regression that say nothing on the scale of these labels."""
    if not is_signed(labels):
        return {"acc2", "f1_weighted", "acc2_with_neutral", "acc7"}
    return set() if 2 < np.abs(labels).max() <= 3 else {"acc7"}


def in_order(metrics: Collection[str]) -> list[str]:
    """Sorts metrics into the order of a table's columns. A regression's start with the MAE."""
    order = REGRESSION_METRICS if "mae" in metrics else TITLES
    return [metric for metric in order if metric in metrics]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator == 0, 1, denominator)


def per_class(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray, classes: int) -> Scores:
    """Returns each class's counts, and its scores as fractions: N, N, R N -> R C. Several labels a sample are N C."""
    if labels.ndim == 1:
        labels = np.eye(classes)[labels]
        predictions = np.eye(classes)[predictions]
    counts = np.hstack([labels * predictions, labels, predictions]).T.astype(float) @ weights.T
    hits, support, predicted = np.split(counts.T, 3, axis=1)  # stored by column, which makes a sum over C quick
    return {
        "hits": hits,
        "support": support,
        "predicted": predicted,
        "f1": _ratio(2 * hits, support + predicted),
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, support),
    }


def _classification(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray, classes: int) -> Scores:
    """Scores classes. With several labels a sample, the accuracy counts the samples whose whole set is right."""
    by_class = per_class(labels, predictions, weights, classes)
    support = by_class["support"]
    mentions = support + by_class["predicted"]
    hits = by_class["hits"].sum(1)
    if labels.ndim == 1:
        scores = {"accuracy": _ratio(hits, support.sum(1))}
    else:
        scores = {"accuracy": _ratio(weights @ (labels == predictions).all(1), weights.sum(1))}
        scores["f1_micro"] = _ratio(2 * hits, mentions.sum(1))
    for name in ("f1", "precision", "recall"):
        scores[f"{name}_weighted"] = _ratio((by_class[name] * support).sum(1), support.sum(1))
        scores[f"{name}_macro"] = _ratio(by_class[name].sum(1), (mentions > 0).sum(1))
    return {name: 100 * scores[name] for name in in_order(scores)}


def _regression(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Scores:
    """Scores a regression. Acc-2 and F1 judge the sign, and leave out neutral samples."""
    signs = _classification((labels > 0).astype(int), (predictions > 0).astype(int), weights * (labels != 0), 2)

    def mean(values: np.ndarray) -> np.ndarray:
        return _ratio(weights @ values, weights.sum(1))

    def variance(values: np.ndarray) -> np.ndarray:
        return np.maximum(mean(values * values) - mean(values) ** 2, 0)

    x = labels.astype(float) - np.median(labels)  # a constant becomes exactly 0
    y = predictions.astype(float) - np.median(predictions)
    covariance = mean(x * y) - mean(x) * mean(y)
    return {
        "mae": mean(np.abs(labels - predictions)),
        "acc2": signs["accuracy"],
        "f1_weighted": signs["f1_weighted"],
        "acc2_with_neutral": 100 * mean((labels >= 0) == (predictions >= 0)),
        "acc7": 100 * mean(labels.clip(-3, 3).round() == predictions.clip(-3, 3).round()),
        "correlation": _ratio(covariance, np.sqrt(variance(x) * variance(y))).clip(-1, 1),
    }


def score(labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray, classes: int | None) -> Scores:
    """Returns each metric in each resample: N, N, R N -> R."""
    if classes:
        return _classification(labels, predictions, weights, classes)
    return _regression(labels, predictions, weights)


def _decisions(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns N D labels and N D C probabilities. A sample with several labels is D yes-or-no decisions."""
    if labels.ndim == 2:
        return labels, np.stack([1 - probabilities, probabilities], 2)
    return labels[:, None], probabilities[:, None]


def _bin_of(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)


def calibration(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> Scores:
    """Returns the top class's expected calibration error in points, and the Brier score: N, N C, R N -> R."""
    labels, probabilities = _decisions(labels, probabilities)
    confidence = probabilities.max(2)
    excess = confidence - (probabilities.argmax(2) == labels)
    excess_by_bin = (np.eye(CALIBRATION_BINS)[_bin_of(confidence)] * excess[:, :, None]).mean(1)
    squared_errors = np.square(probabilities - np.eye(probabilities.shape[2])[labels]).sum(2).mean(1)
    total = weights.sum(1)
    return {"ece": 100 * np.abs(weights @ excess_by_bin).sum(1) / total, "brier": weights @ squared_errors / total}


def reliability_bins(labels: np.ndarray, probabilities: np.ndarray) -> list[CalibrationBin]:
    """Returns how often the top class was right, for each bin of its probability that holds a prediction."""
    labels, probabilities = _decisions(labels, probabilities)
    confidence = probabilities.max(2)
    right = probabilities.argmax(2) == labels
    bins = []
    for number in np.unique(_bin_of(confidence)):
        inside = _bin_of(confidence) == number
        stated = round(float(confidence[inside].mean()), 3)
        accuracy = round(float(right[inside].mean()), 3)
        bins.append(CalibrationBin(n=int(inside.sum()), confidence=stated, accuracy=accuracy))
    return bins
