"""The one record of what decides a result: a clip's features, a fold, a stage, a study, an evaluation or a pack."""

import hashlib
import json
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

import pipeline
from pipeline.schema import Json

CODE_BITS = 48


def code_sum(hashes: Iterable[str]) -> str:
    """Adds up hashes of code. The sum stays the same when a function moves from one file to another."""
    return f"{sum(int(part, 16) for part in hashes) % 2**CODE_BITS:0{CODE_BITS // 4}x}"


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True)

    inputs: dict[str, str] = {}  # a hash or a revision of each file, dataset or set of weights that is read
    params: Json = {}  # by their dotted names
    code: dict[str, str] = {}  # by file, a hash of the definitions that are used from it
    libraries: dict[str, str] = {}  # the version of each that the code computes with
    numerics: Json = {}  # what decides the rounding: the device, the precision and the batch size that were used
    release: str = pipeline.__version__  # of deadpan; it decides nothing, and tells an upgrade from an edit

    @property
    def code_version(self) -> str:
        return code_sum(self.code.values())

    @property
    def digest(self) -> str:
        """The cache key, which is equal for two records that give the same result."""
        deciding = [self.inputs, self.params, self.code_version, self.libraries, self.numerics]
        return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:32]
