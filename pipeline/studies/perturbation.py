"""Test samples made worse: noise in the sound, words missing from the transcript, or a modality or the context gone."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.io import wavfile

from pipeline.config.params import Params
from pipeline.config.section import Section, Share
from pipeline.datasets.clip_checks import attach_clips
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import read_sound
from pipeline.messages.errors import ClipError
from pipeline.provenance.receipts import EXTRACTION
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Cut, Sample
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.files import digest
from pipeline.storage.manifest import write_manifest
from pipeline.storage.store import Store, writing_store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace
from pipeline.training.loader import read_without_context


class Perturbation(Section):
    snr_db: float | None = Field(None, ge=-60, le=120)  # of each clip to the white noise that is added
    words_dropped: Share = 0
    without: list[Literal["text", "audio", "video", "context"]] = Field(default_factory=list)

    def skip_reason(self, dataset: Dataset) -> str | None:
        if absent := [m for m in self.without if m not in (*dataset.modalities, "context")]:
            return f"data.modalities lacks {' and '.join(absent)}"
        if set(self.without) >= set(dataset.modalities):
            return "no modality would be left"
        if "context" in self.without and dataset.pseudo_context:
            return "the dataset has no contexts"
        if "context" in self.without and self.snr_db is not None:
            return "noise and a missing context cannot be combined"
        if self.snr_db is not None and not dataset.decodes("audio"):
            return "no sound is read from clips"
        if (self.words_dropped or self.snr_db is not None) and (dataset.given or dataset.released):
            return "the features came as files, and cannot be computed again"
        return None


def _rng(*name: object) -> np.random.Generator:
    """Returns a generator that is the same at every level of a perturbation, so a worse one adds to a lighter one."""
    return np.random.default_rng(int(digest(*name)[:16], 16))


def with_words_dropped(sample: Sample, share: float) -> Sample:
    """Drops a share of the words of each turn, which keeps at least one."""
    turns = []
    for turn in sample.turns:
        draws = _rng(sample.id, turn).random(len(turn.split()))
        least = min(share, max(draws))
        turns.append(" ".join(word for word, draw in zip(turn.split(), draws, strict=True) if draw >= least))
    return replace(sample, context=turns[:-1], utterance=turns[-1])


def with_noise(wave: np.ndarray, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    deviation = np.sqrt(np.mean(np.square(wave, dtype=float)) / 10 ** (snr_db / 10))
    return (wave + deviation * rng.standard_normal(len(wave))).astype(np.float32)


def _with_cuts(sample: Sample, changed: Callable[[str, tuple[float, ...]], str | None]) -> Sample:
    def cut(clip: str | None, span: list[float] | None, sha256: str | None) -> str | None:
        return changed(clip, tuple(span or ())) if clip and sha256 else None

    return replace(
        sample,
        clip=cut(sample.clip, sample.clip_span, sample.clip_sha256),
        context_clip=cut(sample.context_clip, sample.context_clip_span, sample.context_clip_sha256),
        turn_clips=[Cut(cut(turn.clip, turn.span, turn.sha256)) for turn in sample.turn_clips],
        clip_span=None,
        context_clip_span=None,
    )


def _noisy(samples: list[Sample], snr_db: float, source: Path, folder: Path) -> list[Sample]:
    """Returns the samples with noisy sound files, written to `folder`, in place of their clips."""

    @cache
    def written(clip: str, span: tuple[float, ...]) -> str | None:
        try:
            sound = read_sound(source / clip, span)
        except ClipError:
            return None  # it is masked in the clean features too
        if not len(sound.wave):
            return None
        wave = np.pad(with_noise(sound.wave, snr_db, _rng(clip, span)), (round(sound.start_s * SAMPLE_RATE), 0))
        wavfile.write(path := folder / f"{digest(clip, span)}.wav", SAMPLE_RATE, wave)
        return str(path)

    folder.mkdir(parents=True)
    noisy = [_with_cuts(sample, written) for sample in samples]
    attach_clips(folder, noisy, None)
    return noisy


def _extracted(samples: list[Sample], dataset: Dataset, params: Params, workspace: Workspace) -> Store:
    write_manifest(workspace.features, copy.deepcopy(samples), replace(dataset, on_bad_clip="mask"))
    run_stages(EXTRACTION, params, workspace)
    return Store(workspace.features / "aligned")


def perturbed_features(
    perturbation: Perturbation, samples: list[Sample], dataset: Dataset, params: Params, clean: Workspace, folder: Path
) -> Store:
    """Writes the damaged samples' aligned features into `folder`. Noise and dropped words go through the encoders."""
    store = Store(clean.features / "aligned")
    sound = None
    if perturbation.words_dropped:
        samples = [with_words_dropped(sample, perturbation.words_dropped) for sample in samples]
        store = _extracted(samples, dataset, params, clean.writing_to(folder / "words"))
    if perturbation.snr_db is not None:
        noisy = _noisy(samples, perturbation.snr_db, clean.raw / dataset.name, folder / "clips")
        heard = replace(dataset, modalities=[m for m in dataset.modalities if m != "video"])
        sound = _extracted(noisy, heard, params, clean.writing_to(folder / "noise"))

    def arrays_of(id_: str) -> Arrays:
        arrays = store.read(id_)
        if sound:
            arrays |= sound.read(id_, [name for name in sound.shapes if ".audio" in name])
        if "context" in perturbation.without:
            arrays = read_without_context(store, id_, list(arrays))
        gone = tuple(f".{modality}.mask" for modality in perturbation.without)
        return {name: np.zeros_like(x) if name.endswith(gone) else x for name, x in arrays.items()}

    with writing_store(folder / "aligned") as damaged:
        for sample in samples:
            damaged.add(sample.id, arrays_of(sample.id))
        damaged.meta = store.meta
    return Store(folder / "aligned")
