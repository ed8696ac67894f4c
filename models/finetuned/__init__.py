"""The fine-tuned text model's settings. `model.py` describes the model."""

from pydantic import PositiveFloat

from models import ModelConfig


class Config(ModelConfig):
    title = "Fine-tuned text"

    text_lr: PositiveFloat

    @property
    def needs_backbone(self) -> bool:
        return True

    def cannot_run(self, modalities: list[str]) -> str | None:
        return None if "text" in modalities else "it reads the text"
