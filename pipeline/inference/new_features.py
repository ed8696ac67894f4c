"""Features of new samples, by the stages, settings and encoders that made the training data's."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pipeline.cache.checks import has_passed, note_passed
from pipeline.config.params import Params, validated, with_defaults
from pipeline.encoders.weights.resolving import pinned_params
from pipeline.extraction.extractor import load
from pipeline.messages.errors import DeadpanError, silenced
from pipeline.messages.progress import quiet
from pipeline.provenance import differences
from pipeline.provenance.receipts import EXTRACTION
from pipeline.runtime.devices import return_freed_memory
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.checkpoint import FeatureInfo, ModelInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.stages.launching.fixed_input import changed_features, extraction_provenance, fixed_input, signature_of
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.files import digest
from pipeline.storage.manifest import write_manifest
from pipeline.storage.store import Store
from pipeline.storage.workspace import Workspace

MANY_SAMPLES = 32  # with more, loading takes little of the time, so only one stage's encoders are in memory


def runtime_for(info: ModelInfo, device: str) -> Runtime:
    """Returns settings for this machine alone, with the precision and the tuned paths that the training data had."""
    tuned = all(encoder.tuned for encoder in info.features.encoders.values())
    settings = with_defaults({"runtime": info.runtime | {"device": device, "tuned": tuned}})["runtime"]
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
    """Puts the dialogue's encoder, which is smaller by default, in place of a turn encoder that no model reads."""
    dialogue_encoder = features.encoders.get("text.dialogue_encoder")
    if dialogue_encoder is None:
        return features
    text = features.params["text"]
    params = features.params | {"text": text | {"turn_layers": text["dialogue_layers"]}}
    encoders = features.encoders | {"text.turn_encoder": dialogue_encoder}
    return features.model_copy(update={"params": params, "encoders": encoders})


@contextmanager
def extracted_into_scratch(
    samples: list[Sample], dataset: Dataset, params: Params, raw: Path, cache: Path | None
) -> Iterator[Workspace]:
    """Yields a temporary workspace with the samples' features."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Workspace(raw, cache or Path(folder) / "cache", Path(folder), is_cache_temporary=not cache)
        write_manifest(scratch.features, samples, dataset)
        with quiet(len(samples) == 1):
            for stage in EXTRACTION:
                if len(samples) > MANY_SAMPLES:
                    load.cache_clear()
                    return_freed_memory()
                run_stages((stage,), params, scratch)
        yield scratch


def require_same_extraction(features: FeatureInfo, runtime: Runtime, workspace: Workspace) -> None:
    """Raises if today's code and libraries give other features than those that the models learned from.

    A checkpoint of a release that kept no signature cannot be judged, and passes.
    """
    if not (before := features.extraction):
        return
    today = extraction_provenance()
    changes = differences(before.provenance, today, ("code", "libraries"))
    key = digest(today.digest, before.signature.model_dump(), features.params, runtime.device)
    if not changes or has_passed(key):
        return
    params = pinned_params(features, runtime, workspace.root, text_only=False)
    samples, dataset = fixed_input(replace(features.dataset, released=False))
    with quiet(), silenced(), extracted_into_scratch(samples, dataset, params, workspace.raw, None) as scratch:
        changed = changed_features(before.signature, signature_of(Store(scratch.features / "aligned")))
    if changed:
        changes += differences(before.provenance, today, ["release"])
        raise DeadpanError(
            f"the models would get other {' and '.join(changed)} features than they learned from, since this has "
            f"changed: {', '.join(changes)}. Undo the change, or train them again with `dvc repro`."
        )
    note_passed(key)
