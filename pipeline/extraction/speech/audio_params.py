"""The `audio` section of `params.yaml`."""

from pydantic import Field

from pipeline.config.section import Layers, Section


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

    @property
    def models(self) -> dict[str, str]:
        """Those that are set, by their params."""
        named = self.model_dump(include={"aligner", "encoder", "second_encoder"}, exclude_none=True)
        return {f"audio.{param}": name for param, name in named.items()}
