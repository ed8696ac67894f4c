"""The `split` section of `params.yaml`."""

from typing import Literal

from pydantic import Field

from pipeline.config.section import Section


class Split(Section):
    section = "split"

    protocol: Literal["auto", "kfold", "fixed", "speaker_independent", "grouped", "by_show", "transfer"]
    folds: int = Field(ge=2)
    validation: float = Field(gt=0, lt=1)
    held_out_show: str
    seed: int = Field(ge=0, lt=2**32)
