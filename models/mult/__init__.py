"""MulT's settings. `model.py` describes the model."""

from models import AttentionConfig


class Config(AttentionConfig):
    title = "MulT"

    def cannot_run(self, modalities: list[str]) -> str | None:
        return "its attention needs two modalities" if len(modalities) < 2 else None
