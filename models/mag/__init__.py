"""MAG's settings. `model.py` describes the model."""

from pydantic import PositiveFloat

from models import ModelConfig


class Config(ModelConfig):
    title = "MAG"

    text_lr: PositiveFloat
    beta: PositiveFloat

    @property
    def needs_backbone(self) -> bool:
        return True

    def cannot_run(self, modalities: list[str]) -> str | None:
        return None if "text" in modalities and len(modalities) > 1 else "it shifts text by audio or video"
