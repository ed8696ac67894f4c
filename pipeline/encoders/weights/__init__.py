"""An encoder's weights: finding them on disk or on the hub, and the family that reads them."""

import json
from dataclasses import dataclass
from pathlib import Path

from pipeline.messages.errors import DeadpanError, explained
from pipeline.schema.feature_stores import EncoderInfo

NO_WEIGHTS = "code"  # the revision of an encoder that is only code
OPEN_CLIP_CONFIG = "open_clip_config.json"  # beside a file of weights, it says which network they are for


class UnavailableError(DeadpanError):
    pass


@dataclass(frozen=True)
class Weights:
    name: str
    revision: str  # a commit on the hub, "local-" and a hash of the files, or NO_WEIGHTS
    path: Path  # a folder with a config.json, or one file
    stands_in_for: str | None = None

    @property
    def info(self) -> EncoderInfo:
        return EncoderInfo(name=self.name, revision=self.revision, stands_in_for=self.stands_in_for)

    @property
    def kind(self) -> str:
        """What a family's `ACCEPTS` is searched for: a folder's `model_type`, or a file's suffix."""
        if self.path.is_file():
            return self.path.suffix.lower()
        config = self.path / "config.json"
        with explained(f"{config} cannot be read", "Correct it, or fetch the model again."):
            return str(json.loads(config.read_bytes()).get("model_type", ""))
