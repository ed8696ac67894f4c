"""The plots of a model that has no `analyses.py`: each value of its `Output.analysis`. NaN stands for no value."""

import numpy as np

from models.common.plots import Boxes, Finding, HeldOut, Lines, Numbers, OneSample, Plot


def _by_class(samples: HeldOut, values: np.ndarray) -> dict[str, np.ndarray]:
    known = ~np.isnan(values).any(1)
    return {name: values[known & inside] for name, inside in samples.labels.items() if (known & inside).any()}


def held_out(samples: HeldOut) -> list[Finding]:
    """Plots a number as a box for each class, and anything larger as its elements' means for each class."""
    plots: list[Finding] = []
    for name, values in samples.values.items():
        rows = values.reshape(len(values), -1).astype(float)
        if not (groups := _by_class(samples, rows)):
            continue
        if rows.shape[1] == 1:
            boxes = Boxes({label: group[:, 0] for label, group in groups.items()}, y_label=name)
            plots.append(Plot(name, f"{name} of the held-out samples, by class.", [boxes]))
        else:
            lines = Lines({label: group.mean(0) for label, group in groups.items()}, x_label="element", y_label=name)
            plots.append(Plot(name, f"the mean {name} of the held-out samples, by class.", [lines]))
    return plots


def one_sample(sample: OneSample) -> list[Finding]:
    known = {name: value for name, value in sample.values.items() if not np.isnan(value).all()}
    findings: list[Finding] = []
    if numbers := {name: value.item() for name, value in known.items() if value.size == 1}:
        findings.append(Numbers("Value", numbers))
    for name, value in known.items():
        if value.size > 1:
            findings.append(Plot(name, f"{name}.", [Lines({name: value.ravel()}, x_label="element", y_label=name)]))
    return findings
