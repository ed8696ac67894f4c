"""MulT's settings. `model.py` describes the model."""

from pydantic import PositiveInt

from models import AttentionConfig


class Config(AttentionConfig):
    title = "MulT"

    roles: bool = False
    scale_inputs: bool = False
    nonverbal_kernel: PositiveInt = 3
    min_self_layers: PositiveInt = 1

    def cannot_run(self, modalities: list[str]) -> str | None:
        return "its attention needs two modalities" if len(modalities) < 2 else None
