"""Features of new samples, by the stages, settings and encoders that made the training data's."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.cache.receipts import EXTRACTION
from pipeline.config.params import Params, validated
from pipeline.encoders.extraction.recipe import layers_param
from pipeline.encoders.weights.resolving import fetch_again, pinned
from pipeline.extraction.loading import load
from pipeline.messages.errors import DeadpanError
from pipeline.messages.progress import quiet
from pipeline.runtime.devices import return_freed_memory
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import FeatureInfo, ModelInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.manifest import write_manifest
from pipeline.storage.workspace import Workspace

MANY_SAMPLES = 32  # with more, loading takes little of the time, so only one stage's encoders are in memory


def runtime_for(info: ModelInfo, device: str) -> Runtime:
    """On this machine alone, with the `runtime.precision` and the paths that the training data had."""
    settings = info.runtime | {
        "device": device,
        "workers": "auto",
        "batch_size": "auto",
        "scheduler": None,
        "tuned": all(encoder.tuned for encoder in info.features.encoders.values()),
    }
    return validated(Runtime, settings, "", "Predictor").without_int8


def require_encoders(dataset: Dataset) -> None:
    if dataset.released and dataset.modalities != ["text"]:
        raise DeadpanError(
            f"the models were trained on the released features of {dataset.name}, whose encoders deadpan does "
            "not have. Train on clips to label new ones."
        )
    for modality, folder in dataset.given.items():
        raise DeadpanError(
            f"the models were trained on the {modality} features in {folder}, whose encoder deadpan does not have. "
            "Add it as a family (docs/encoders.md) and train again, to label new clips."
        )


def without_turn_encoder(features: FeatureInfo) -> FeatureInfo:
    """For models that do not read it. The stage needs one, and gets the dialogue's, which is smaller by default."""
    dialogue_encoder = features.encoders.get("text.dialogue_encoder")
    if dialogue_encoder is None:
        return features
    text = features.params["text"]
    params = features.params | {"text": text | {"turn_layers": text["dialogue_layers"]}}
    encoders = features.encoders | {"text.turn_encoder": dialogue_encoder}
    return features.model_copy(update={"params": params, "encoders": encoders})


def pinned_params(features: FeatureInfo, runtime: Runtime, root: Path, text_only: bool) -> Params:
    """Those of the extraction, with each encoder at its revision and its layers."""
    overrides: dict[str, object] = {"vision.stand_ins": "never"}
    for param, encoder in features.encoders.items():
        if text_only and not param.startswith("text."):
            continue
        fetch_again(encoder, root)
        overrides[param] = pinned(encoder)
        if encoder.layers:
            overrides[layers_param(param)] = encoder.layers
    return Params(features.params | {"runtime": runtime.model_dump()}).overridden(overrides)


@contextmanager
def extracted_into_scratch(
    samples: list[Sample], dataset: Dataset, params: Params, raw: Path, cache: Path | None
) -> Iterator[Workspace]:
    """A temporary workspace with the samples' features."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Workspace(raw, cache or Path(folder) / "cache", Path(folder))
        write_manifest(scratch.features, samples, dataset)
        with quiet(len(samples) == 1):
            for stage in EXTRACTION:
                if len(samples) > MANY_SAMPLES:
                    load.cache_clear()
                    return_freed_memory()
                run_stages((stage,), params, scratch)
        yield scratch
