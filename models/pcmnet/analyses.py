"""PC-MNet's plots: the weights of its evidence, its polarity against the valence, and each word's contradiction."""

import numpy as np

from models.common.plots import Boxes, Finding, HeldOut, Lines, Note, Numbers, OneSample, Plot, Points, with_prefix

SENSES = {"audio": "the voice", "video": "the picture", "text": "the other words"}
EVIDENCE = {
    "atomic": "compares single words with single moments of the voice and the picture",
    "context": "compares the line with the turns before it",
    "graph": "compares the line as a whole with its delivery",
}


def _polarity(samples: HeldOut) -> list[Finding]:
    known = ~np.isnan(samples.valence)
    valence = samples.valence[known]
    probe = samples.values["valence"][known]
    if len(set(valence)) < 2 or len(set(probe)) < 2:
        return []
    correlation = np.corrcoef(valence, probe)[0, 1]
    points = Points(valence, probe, x_label="valence label", y_label="polarity probe")
    return [Plot("valence", f"polarity against valence, r = {correlation:.2f}.", [points])]


def held_out(samples: HeldOut) -> list[Finding]:
    findings: list[Finding] = []
    if len(weights := with_prefix("fusion_", samples.values)) > 1:
        boxes = Boxes(weights, y_label="weight", y_range=(0, 1))
        findings.append(Plot("fusion weights", "fusion weights of the held-out samples.", [boxes]))
    return [*findings, *_polarity(samples)]


def _contradictions(sample: OneSample) -> list[Finding]:
    """Plots each word's mean contradiction with each modality that the sample has."""
    series = {}
    for modality, matrix in with_prefix("contradiction_", sample.internals).items():
        if length := sample.lengths[f"utterance.{modality}"]:
            series[f"with {SENSES[modality]}"] = np.array([matrix[rows, :length].mean() for _, rows in sample.words])
    if not (series and sample.words):
        return []
    lines = Lines(series, [word for word, _ in sample.words], y_label="contradiction")
    caption = (
        "Each word's contradiction. The model gives words, sounds and pictures a polarity, which it learns as positive "
        "or negative feeling: 0 is the same polarity, and 2 the opposite."
    )
    return [Plot("contradiction", caption, [lines])]


def one_sample(sample: OneSample) -> list[Finding]:
    weights = {name: weight.item() for name, weight in with_prefix("fusion_", sample.values).items()}
    kinds = " ".join(f"“{name.capitalize()}” {EVIDENCE[name]}." for name in weights)
    note = Note(f"The weights say how far the answer rests on each kind of evidence. {kinds}")
    return [note, Numbers("Evidence weight", weights), *_contradictions(sample)]
