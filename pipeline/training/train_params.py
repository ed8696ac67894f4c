"""The `train` and `model` sections of `params.yaml`, and settings that differ from fold to fold."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

import models
from pipeline.config.params import Params, flatten
from pipeline.config.section import Section, Share
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema import Json
from pipeline.schema.checkpoint import ModelInfo

SMALLEST_BATCH = 4  # that min_batches asks for; the losses that compare samples need some
NOT_TUNED = ("train.seeds", "train.shuffle_labels", "train.init_from", "train.by_fold", "train.tuned_on")


class Train(Section):
    section = "train"

    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    epochs: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    min_batches: PositiveInt
    lr: PositiveFloat
    schedule: Literal["cosine", "constant"]
    warmup_share: Share
    weight_decay: NonNegativeFloat
    input_dropout: Share
    modality_dropout: Share
    context_dropout: Share
    keep_text: bool
    impute_text: bool
    correct_missing: bool
    average_epochs: NonNegativeFloat
    standardize: bool
    class_weights: bool
    balance: list[Literal["speaker", "show", "format"]]
    shuffle_labels: bool
    init_from: str | None = Field(min_length=1)
    text_layers: NonNegativeInt
    audio_layers: NonNegativeInt
    lora_rank: NonNegativeInt
    encoder_lr: PositiveFloat
    by_fold: list[dict[str, Any]]
    tuned_on: str | None

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be listed once")
        return seeds

    @property
    def top_layers(self) -> dict[str, int]:
        """How many layers of each modality's encoder are trained, where any are."""
        counts = {"text": self.text_layers, "audio": self.audio_layers}
        return {modality: count for modality, count in counts.items() if count}

    @property
    def trains_top_layers(self) -> bool:
        return bool(self.top_layers)

    def fitted_to(self, samples: int) -> "Train":
        """Returns these settings with batches small enough that an epoch of a small dataset has enough steps."""
        size = max(samples // self.min_batches, SMALLEST_BATCH) if self.min_batches > 1 else self.batch_size
        return self.model_copy(update={"batch_size": min(size, self.batch_size)})


def train_settings(info: ModelInfo) -> Train:
    """Returns the settings that a model was trained with. A fold's own have taken the place of `by_fold`."""
    return Train.model_validate(info.train | {"seeds": [0], "by_fold": [], "tuned_on": None})


class Depth(Section):
    section = "model"

    layers: PositiveInt


def can_differ(name: str, models: list[str]) -> bool:
    """Whether a param may be tuned for each fold apart, without that fold's test samples."""
    return name.partition(".")[0] in ("train", "model", *models) and name not in NOT_TUNED


def with_by_fold(params: Params, by_fold: list[Json], split: str | None) -> Params:
    return params.overridden({"train.by_fold": by_fold, "train.tuned_on": split})


def overridden_in_every_fold(params: Params, overrides: Json) -> Params:
    """Applies the overrides, which also take the place of what `train.by_fold` has for the same params."""
    train = params[Train]
    names = flatten(overrides)
    kept = [{name: value for name, value in flatten(fold).items() if name not in names} for fold in train.by_fold]
    return with_by_fold(params, kept if any(kept) else [], train.tuned_on).overridden(overrides)


def variants(params: Params) -> list[Params]:
    """Returns the params of each entry of `train.by_fold`. Settings of sections that `params` lacks are skipped."""
    found = []
    for fold in params[Train].by_fold:
        settings = {name: value for name, value in flatten(fold).items() if name.partition(".")[0] in params.values}
        found.append(params.overridden(settings))
    return found


def of_each_fold(params: Params, count: int, split: str) -> list[Params]:
    train = params[Train]
    if not train.by_fold:
        return [params] * count
    if train.tuned_on != split or len(train.by_fold) != count:
        raise DeadpanError(
            f"train.by_fold has settings for {len(train.by_fold)} folds of {train.tuned_on}, and this run has {count} "
            f"folds of {split}, whose test samples they may have been tuned on. Run `deadpan tune` again, or set "
            "train.by_fold to []."
        )
    return variants(params)


def names_by_fold(by_fold: list[Json]) -> list[str]:
    return sorted({name for settings in by_fold for name in flatten(settings)})


def cautions(model: str, params: Params) -> list[str]:
    """Describes the settings that are allowed, and may not do what their user expects."""
    by_fold = params[Train].by_fold
    each_fold = variants(params) or [params]
    found = [fold.section(model, models.config_class(model)).caution(fold[Train].epochs) for fold in each_fold]
    if by_fold:
        found.append(
            f"train.by_fold gives each fold its own {', '.join(names_by_fold(by_fold))}, whatever else is set."
        )
    return list(dict.fromkeys(filter(None, found)))


def warn_of_settings(params: Params) -> None:
    for message in dict.fromkeys(message for model in params.models for message in cautions(model, params)):
        warn(message)
