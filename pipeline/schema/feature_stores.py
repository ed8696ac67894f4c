"""What the stores and tables under `features/` say about themselves, beside their arrays."""

from pydantic import BaseModel, ConfigDict

from pipeline.config.params import Values
from pipeline.schema import Json
from pipeline.schema.dataset import BadClip, Dataset
from pipeline.schema.encoder_info import EncoderInfo


class StageInfo(BaseModel):
    """Of one extraction stage."""

    model_config = ConfigDict(frozen=True)

    params: dict[str, Values]  # by section
    encoders: dict[str, EncoderInfo]  # by the param that names them
    bad_clips: list[BadClip]

    def as_stored(self) -> Json:
        encoders = {param: encoder.as_stored() for param, encoder in self.encoders.items()}
        return self.model_dump() | {"encoders": encoders}


class AlignedInfo(StageInfo):
    """Of `features/aligned`, with the params, encoders and bad clips of every stage before it."""

    dataset: Dataset
    lengths: dict[str, int]  # by id, the subwords of the whole dialogue

    def as_stored(self) -> Json:
        return super().as_stored() | self.model_dump(include={"dataset"}, exclude={"dataset": {"bad_clips"}})


class UnknownTokenCount(BaseModel):
    param: str
    tokenizer: str
    tokens: int
    unknown: int


class TextFaults(BaseModel):
    """What keeps the models from reading all of a text. The last three are lists of ids."""

    unknown_tokens: list[UnknownTokenCount] = []
    cut_lines: list[str] = []
    cut_contexts: list[str] = []
    unknown_script: list[str] = []
