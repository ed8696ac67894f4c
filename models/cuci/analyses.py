"""CUCI-Net's plots: its routing between the experts (Fig. 5), and the weights of the modalities."""

import numpy as np

from models.common.plots import Boxes, Finding, Heatmap, HeldOut, Lines, Note, Numbers, OneSample, Plot, with_prefix

PAPER_LAYER = 5  # the visual layer that Fig. 5 shows
SUBSETS = ["non-sarcastic", "sarcastic"]
EXPERTS = ["consistency", "discrepancy"]
TAUGHT_PRIOR = (
    "its routing is not drawn, because cuci.prior_weight trains it on the sarcasm label, so it would follow that "
    "label by construction. Run `deadpan study routing`, or set cuci.prior_weight to 0."
)


def routing_matrices(rho: np.ndarray, sarcasm: np.ndarray) -> np.ndarray:
    """Averages the routers' weights (samples x layers) into layers x `SUBSETS` x `EXPERTS`."""
    consistent = np.stack([rho[sarcasm == value].mean(0) for value in (0, 1)], 1)
    return np.stack([consistent, 1 - consistent], 2)


def _routing(samples: HeldOut) -> list[Finding]:
    matrices = {}
    for modality, rho in with_prefix("routing_", samples.values).items():
        known = ~np.isnan(rho[:, 0])
        if {0, 1} <= set(samples.sarcasm[known]):
            matrices[modality] = routing_matrices(rho[known], samples.sarcasm[known])
    if not matrices:
        return []
    if any(settings["prior_weight"] for settings in samples.settings):
        return [Note(TAUGHT_PRIOR)]
    heatmaps = []
    for modality, layers in matrices.items():
        layer = min(PAPER_LAYER, len(layers))
        heatmaps.append(
            Heatmap(layers[layer - 1], SUBSETS, EXPERTS, name=f"{modality}, layer {layer}", x_label="expert")
        )
    consistency = {modality: layers.trace(axis1=1, axis2=2) / 2 for modality, layers in matrices.items()}
    by_layer = Lines(consistency, name="consistency per layer", x_label="layer", y_range=(0, 1), reference=0.5)
    caption = "mean routing weights. Consistency is the mean of the diagonal; 0.5 is no preference."
    return [Plot("routing", caption, [*heatmaps, by_layer], in_studies=True)]


def held_out(samples: HeldOut) -> list[Finding]:
    findings = _routing(samples)
    if len(samples.modalities) > 1 and "modality_weights" in samples.values:
        weights = dict(zip(samples.modalities, samples.values["modality_weights"].T, strict=True))
        boxes = Boxes(weights, y_label="weight", y_range=(0, 1))
        findings.append(Plot("modality weights", "modality weights of the held-out samples.", [boxes]))
    return findings


def one_sample(sample: OneSample) -> list[Finding]:
    weights = dict(zip(sample.modalities, sample.values["modality_weights"].tolist(), strict=True))
    findings: list[Finding] = [
        Note("A modality's weight is its share in the vector from which the model answers."),
        Numbers("Modality weight", weights),
    ]
    routing = {
        modality: rho for modality, rho in with_prefix("routing_", sample.values).items() if not np.isnan(rho[0])
    }
    if routing:
        lines = Lines(
            routing, x_label="layer", y_label="weight of the consistency expert", y_range=(0, 1), reference=0.5
        )
        caption = (
            "Routing. Each layer mixes two small networks, called experts: the consistency expert is meant for a voice "
            "or picture that agrees with the words, and the discrepancy expert for one that clashes with them. Under "
            "0.5, a layer leans on the second."
        )
        findings.append(Plot("routing", caption, [lines]))
    return findings
