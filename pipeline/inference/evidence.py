"""Why a model answered as it did: its inner weights, and its answer with an input taken away."""

import numpy as np
import torch

from pipeline.inference.ensemble import Ensemble
from pipeline.storage.results import shared_names
from pipeline.storage.tensors import Arrays


def without_modality(tensors: Arrays, modality: str) -> Arrays:
    return {name: np.zeros_like(x) if name.endswith(f".{modality}.mask") else x for name, x in tensors.items()}


def without_context(tensors: Arrays, alone: Arrays) -> Arrays:
    """`alone` is the utterance's text encoded without its context, which the dialogue's states have all seen."""
    rows = np.r_[0, len(tensors["token_ids"]) - len(alone["token_ids"]) + 1 : len(tensors["token_ids"])]
    cut = {name: x[:0] for name, x in tensors.items() if name.startswith("context.")}
    cut |= {name: x[rows] for name, x in tensors.items() if name.startswith("tokens.")}
    return tensors | cut | {name: x for name, x in alone.items() if name.startswith(("tokens.text", "token_ids"))}


def inner_weights(ensemble: Ensemble, tensors: Arrays) -> dict[str, np.ndarray]:
    """The model's analysis values, and each utterance token's mean contradiction with each modality that is there."""
    outputs = ensemble.outputs([tensors])
    shared = shared_names([output.analysis for output in outputs])
    found = {name: torch.stack([o.analysis[name][0] for o in outputs]).mean(0) for name in shared}
    for name in (name for name in outputs[0].internals if name.startswith("contradiction_")):
        keys = len(tensors[f"utterance.{name.removeprefix('contradiction_')}"])
        if keys and "utterance.text" in tensors:
            matrix = torch.stack([o.internals[name][0] for o in outputs]).mean(0)
            found[name] = matrix[: len(tensors["utterance.text"]), :keys].mean(1)
    return {name: value.cpu().numpy() for name, value in found.items()}
