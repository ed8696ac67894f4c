"""The sections `text`, `audio`, `vision` and `align` of `params.yaml`."""

from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from pipeline.config.section import Layers, Section, Share


class Text(Section):
    section = "text"

    turn_encoder: str
    turn_layers: Layers
    context_turns: PositiveInt
    dialogue_encoder: str
    dialogue_layers: Layers
    second_encoder: str | None
    second_layers: Layers
    third_encoder: str | None
    third_layers: Layers
    max_tokens: int = Field(ge=8, le=512)
    decoder_prompt: str | None

    @field_validator("decoder_prompt")
    @classmethod
    def _has_a_place_for_the_line(cls, prompt: str | None) -> str | None:
        if prompt is not None and prompt.count("{line}") != 1:
            raise ValueError("it must have {line} once, where the line goes")
        return prompt

    @property
    def beside(self) -> list[tuple[str, str, Layers]]:
        """The param, the name and the layers of each further encoder."""
        named = [
            ("text.second_encoder", self.second_encoder, self.second_layers),
            ("text.third_encoder", self.third_encoder, self.third_layers),
        ]
        return [(param, name, layers) for param, name, layers in named if name]


class Audio(Section):
    section = "audio"

    aligner: str | None  # None: the encoder aligns
    encoder: str
    layers: Layers
    second_encoder: str | None
    second_layers: Layers
    window_s: float = Field(ge=5, le=60)
    pad_whisper: bool
    trim_to_speech: bool
    absolute_levels: bool

    @property
    def models(self) -> dict[str, str]:
        """The names of the aligner and the encoders that are set, by their params."""
        named = self.model_dump(include={"aligner", "encoder", "second_encoder"}, exclude_none=True)
        return {f"audio.{param}": name for param, name in named.items()}


class Vision(Section):
    section = "vision"

    fps: float = Field(gt=0, le=60)
    detector: str
    detector_size: int = Field(ge=64, le=2048, multiple_of=32)
    min_score: Literal["auto"] | Share
    max_people: int = Field(ge=1, le=20)
    people: Literal["all", "speaker"] | None  # None: each frame's best boxes, whatever their tracks
    find_speaker: bool
    crop: Literal["centre", "whole", "face", "tight"]
    encoder: str
    second_encoder: str | None
    less_track_mean: bool
    stand_ins: Literal["demo", "always", "never"]

    @property
    def encoders(self) -> dict[str, str]:
        """The names of the image encoders that are set, by their params."""
        named = self.model_dump(include={"encoder", "second_encoder"}, exclude_none=True)
        return {f"vision.{param}": name for param, name in named.items()}

    @property
    def needs_speaker(self) -> bool:
        return self.find_speaker or self.people == "speaker"

    def allows_stand_ins(self, synthetic: bool) -> bool:
        return self.stand_ins == "always" or (self.stand_ins == "demo" and synthetic)


class Align(Section):
    section = "align"

    audio_pool: PositiveInt
    max_steps: PositiveInt
