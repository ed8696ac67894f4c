"""The `data` section of `params.yaml`."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from pipeline.datasets.read_options import Reading, ReadingParams

Modality = Literal["text", "audio", "video"]
MODALITIES: tuple[Modality, ...] = ("text", "audio", "video")


class Data(ReadingParams):
    name: str = Field(min_length=1)
    format: Literal["auto", "mustard", "mustard_pp", "urfunny", "cmu", "hkt", "mmsa", "table"]
    task: str
    modalities: list[Modality] = Field(min_length=1)
    on_bad_clip: Literal["mask", "drop", "fail"]
    on_missing_label: Literal["fail", "drop"] = "fail"
    valence: str = Field(min_length=1)
    folds_from: str | None = Field(min_length=1)
    also_train: list[str]
    also_train_weight: PositiveFloat = 1
    leave_out: list[str]
    leave_out_speakers: list[str] = Field(default_factory=list)
    text_features: str | None = Field(min_length=1)
    audio_features: str | None = Field(min_length=1)
    video_features: str | None = Field(min_length=1)

    @property
    def reading(self) -> Reading:
        """What the params say about how `raw/<name>` is read. It goes on top of that folder's description."""
        return Reading(**self.stated())

    @property
    def given(self) -> dict[str, str]:
        """The folders of a user's own features, by modality."""
        return {modality: folder for modality in MODALITIES if (folder := getattr(self, f"{modality}_features"))}

    @model_validator(mode="after")
    def _check_other_corpora(self) -> Self:
        if len(names := [self.name, *self.also_train, *self.leave_out]) > len(set(names)):
            raise ValueError("name, also_train and leave_out must name each folder at most once")
        if self.also_train and self.given:
            raise ValueError("features of your own cover one dataset, so also_train must be []")
        return self

    @field_validator("modalities")
    @classmethod
    def _in_fixed_order(cls, asked: list[Modality]) -> list[Modality]:
        return [modality for modality in MODALITIES if modality in asked]
