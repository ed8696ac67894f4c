"""The typed sections of `params.yaml`. Values and their meanings live in that file.

A default here is for a `params.yaml` from before the setting existed, and gives the behaviour of that time.
"""

import os
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

Modality = Literal["text", "audio", "video"]
MODALITIES: tuple[Modality, ...] = ("text", "audio", "video")
Layers = Annotated[list[NonNegativeInt], Field(min_length=1)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Data(Section):
    name: str = Field(min_length=1)
    format: Literal["auto", "mustard", "mustard_pp", "urfunny", "cmu", "hkt", "table"]
    task: str
    modalities: list[Modality] = Field(min_length=1)
    on_bad_clip: Literal["mask", "drop", "fail"]
    valence: str = Field("nearby", min_length=1)
    folds_from: str | None = Field(None, min_length=1)

    @field_validator("modalities")
    @classmethod
    def _in_fixed_order(cls, given: list[Modality]) -> list[Modality]:
        return [modality for modality in MODALITIES if modality in given]


class Text(Section):
    turn_encoder: str
    turn_layers: Layers
    context_turns: PositiveInt
    dialogue_encoder: str
    dialogue_layers: Layers
    max_tokens: int = Field(ge=8, le=512)


class Audio(Section):
    encoder: str
    layers: Layers
    window_s: float = Field(ge=5, le=60)
    trim_to_speech: bool


class Vision(Section):
    fps: float = Field(gt=0, le=60)
    detector: str
    detector_size: int = Field(ge=64, le=2048, multiple_of=32)
    min_score: Literal["auto"] | Share
    max_people: int = Field(ge=1, le=20)
    encoder: str
    stand_ins: Literal["demo", "always", "never"]

    def allows_stand_ins(self, synthetic: bool) -> bool:
        return self.stand_ins == "always" or (self.stand_ins == "demo" and synthetic)


class Align(Section):
    audio_pool: PositiveInt
    max_steps: PositiveInt


class Split(Section):
    protocol: Literal["auto", "kfold", "fixed", "speaker_independent", "grouped"]
    folds: int = Field(ge=2)
    validation: float = Field(gt=0, lt=1)
    held_out_show: str
    seed: NonNegativeInt


class Depth(Section):
    layers: PositiveInt


class Train(Section):
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    epochs: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    lr: float = Field(gt=0)
    schedule: Literal["cosine", "constant"]
    weight_decay: NonNegativeFloat
    input_dropout: Share
    average_epochs: NonNegativeFloat
    standardize: bool
    class_weights: bool
    shuffle_labels: bool
    by_fold: list[dict[str, Any]] = []
    tuned_on: str | None = None

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be listed once")
        return seeds


class Report(Section):
    resamples: int = Field(ge=100)
    weak_alignment: Share
    by: list[str] = []


class Runtime(Section):
    device: str = Field(pattern=r"^(auto|cpu|mps|cuda|cuda:\d+)$")
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    workers: Literal["auto"] | PositiveInt
    batch_size: Literal["auto"] | PositiveInt
    scheduler: str | None

    def share_cores(self) -> tuple[int, int]:
        """How many jobs run side by side, and on how many threads each: small jobs scale better that way."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, 4) if self.workers == "auto" else self.workers
        return jobs, max(1, cores // jobs)


SECTIONS: dict[str, type[Section]] = {
    "data": Data,
    "text": Text,
    "audio": Audio,
    "vision": Vision,
    "align": Align,
    "split": Split,
    "model": Depth,
    "train": Train,
    "report": Report,
    "runtime": Runtime,
}
