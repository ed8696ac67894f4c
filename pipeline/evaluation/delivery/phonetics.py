"""The lines' phonetic measures: relative to the speaker, as a probe's inputs, and compared between classes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from pipeline.evaluation.delivery.gains import Lines
from pipeline.evaluation.delivery.vectors import as_block
from pipeline.evaluation.metrics.uncertainty import LEVEL, holm
from pipeline.extraction.line_prosody import MEASURES
from pipeline.schema.delivery import ClassEffect
from pipeline.schema.report_scores import Interval

PARTS = ("pitch", "loudness", "timing")


def measure_table(measured: Mapping[str, Mapping[str, float]], lines: Lines) -> pd.DataFrame:
    """Returns a row for each line and a column for each of `MEASURES`, with NaN for what was not measured."""
    return pd.DataFrame([measured.get(sample.id, {}) for sample in lines.samples], columns=list(MEASURES), dtype=float)


def relative(table: pd.DataFrame, lines: Lines) -> pd.DataFrame:
    """Takes the speaker's mean from each measure. It is NaN where the speaker has no other line."""
    by_speaker = table.groupby(np.array([sample.speaker_key for sample in lines.samples]))
    return (table - by_speaker.transform("mean")).where(by_speaker.transform("count") > 1)


def part_blocks(table: pd.DataFrame, lines: Lines) -> dict[str, np.ndarray]:
    """Returns the probe's inputs for each part of the voice that was measured.

    Noise as large as the least audible difference is added. A change of pitch moves the measured loudness a little,
    for example, and in clean recordings a probe would read that trace and credit the loudness.
    """
    audible = [measure.audible for measure in MEASURES.values()]
    heard = relative(table, lines) + np.random.default_rng(0).normal(0, audible, table.shape)
    columns = {part: [name for name, measure in MEASURES.items() if measure.part == part] for part in PARTS}
    blocks = {part: as_block(heard[names].to_numpy()) for part, names in columns.items()}
    return {part: block for part, block in blocks.items() if block.size}


def _within_strata(values: np.ndarray, is_in_class: np.ndarray, strata: np.ndarray) -> tuple[float, ...] | None:
    """Regresses a measure on a class, with an intercept for each stratum. Returns None if that tells nothing.

    Otherwise it returns the difference, its standard error (HC2), the degrees of freedom and the SD within strata.
    """
    rows = pd.DataFrame({"value": values, "class": is_in_class, "stratum": strata}).dropna()
    rows = rows[rows.groupby("stratum")["class"].transform("nunique") > 1]
    groups = rows.groupby("stratum")[["value", "class"]]
    y, x = (rows[["value", "class"]] - groups.transform("mean")).to_numpy().T
    degrees = len(rows) - groups.ngroups - 1
    if degrees < 2 or np.allclose(y, 0):
        return None
    difference = x @ y / (x @ x)
    leverage = 1 / groups.transform("count")["value"].to_numpy() + x**2 / (x @ x)
    variance = np.sum((x * (y - difference * x)) ** 2 / (1 - leverage)) / (x @ x) ** 2
    return difference, max(np.sqrt(variance), 1e-9), degrees, np.sqrt(y @ y / (degrees + 1))


def class_effects(table: pd.DataFrame, lines: Lines, labels: Sequence[str]) -> list[ClassEffect]:
    """Compares each class, which `labels` names, with the other lines of the same speaker and file format."""
    fits = {
        (label, measure): fit
        for label, truths in zip(labels, lines.truths.T, strict=True)
        for measure in MEASURES
        if (fit := _within_strata(table[measure].to_numpy(), truths, lines.strata))
    }
    ps = [2 * stats.t.sf(abs(difference) / error, degrees) for difference, error, degrees, _ in fits.values()]
    effects = []
    for ((label, measure), (difference, error, degrees, sd)), p_holm in zip(fits.items(), holm(ps), strict=True):
        bounds = difference + np.array([0, -1, 1]) * stats.t.isf(LEVEL / 2, degrees) * error
        effects.append(
            ClassEffect(
                measure=measure,
                label=label,
                lines=int(table[measure].count()),
                difference=Interval(*bounds.round(3).tolist()),
                standardised=Interval(*(bounds / sd).round(3).tolist()),
                p_holm=p_holm,
            )
        )
    return effects
