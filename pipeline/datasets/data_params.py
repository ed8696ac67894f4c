"""The `data` section of `params.yaml`."""

from typing import Literal

from pydantic import Field, field_validator

from pipeline.datasets.reading import Reading

Modality = Literal["text", "audio", "video"]
MODALITIES: tuple[Modality, ...] = ("text", "audio", "video")


class Data(Reading):
    name: str = Field(min_length=1)
    format: Literal["auto", "mustard", "mustard_pp", "urfunny", "cmu", "hkt", "mmsa", "table"]
    task: str
    modalities: list[Modality] = Field(min_length=1)
    on_bad_clip: Literal["mask", "drop", "fail"]
    valence: str = Field("nearby", min_length=1)
    folds_from: str | None = Field(None, min_length=1)
    text_features: str | None = Field(None, min_length=1)
    audio_features: str | None = Field(None, min_length=1)
    video_features: str | None = Field(None, min_length=1)

    @property
    def given(self) -> dict[str, str]:
        """The folders of a user's own features, by modality."""
        return {modality: folder for modality in MODALITIES if (folder := getattr(self, f"{modality}_features"))}

    @field_validator("modalities")
    @classmethod
    def _in_fixed_order(cls, given: list[Modality]) -> list[Modality]:
        return [modality for modality in MODALITIES if modality in given]
