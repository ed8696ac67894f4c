"""The base of the typed sections of `params.yaml`. Values and their meanings live in that file.

A section's class lives beside the code that reads it. A param that the file lacks takes its shipped value.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

Layers = Annotated[list[NonNegativeInt], Field(min_length=1)] | Literal["auto"]
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    section: ClassVar[str]  # its name in the file
