"""The models, in plain PyTorch.

Each is a folder: `__init__.py` holds its `Config` and imports no PyTorch, so that params are checked at once, and
`model.py` holds its `Net`. A field with a default needs no line in `params.yaml`.
"""

import pkgutil
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator


class ModelConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    title: ClassVar[str]
    views: ClassVar[tuple[str, ...]] = ("tokens",)  # which streams of a `Batch` the model reads

    lr_scale: PositiveFloat
    dropout: Annotated[float, Field(ge=0, lt=1)]

    @property
    def needs_backbone(self) -> bool:
        """Whether the model trains the text encoder, in place of reading its cached states."""
        return False

    def cannot_run(self, modalities: list[str]) -> str | None:
        """Returns the reason why the model makes no sense on these modalities, if it does not."""
        return None

    def in_effect(self, modalities: list[str]) -> dict[str, Any]:
        """Returns the settings that matter on these modalities. Studies train only one of two equal variants."""
        return self.model_dump()

    def caution(self, epochs: int) -> str | None:
        """Returns what the user should know, if this many epochs leave a part of the model untrained."""
        return None


class AttentionConfig(ModelConfig):
    width: int = Field(ge=2, multiple_of=2)
    heads: PositiveInt

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg and module.name != "common"]


def config_class(name: str) -> type[ModelConfig]:
    return import_module(f"models.{name}").Config
