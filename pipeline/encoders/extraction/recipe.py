"""What a family's `load` is given."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from pipeline.encoders.weights import Weights
from pipeline.messages.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema import Json

# `auto` takes the layers in this stretch of a model's depth. A CTC model's last layers are specialised for spelling.
AUTO_LAYERS = {
    "text.turn_encoder": (Fraction(2, 3), Fraction(5, 6)),
    "text.dialogue_encoder": (Fraction(2, 3), Fraction(1)),
    "text.second_encoder": (Fraction(1, 2), Fraction(5, 6)),
    "text.third_encoder": (Fraction(1, 2), Fraction(5, 6)),
    "audio.encoder": (Fraction(1, 3), Fraction(7, 12)),
    "audio.second_encoder": (Fraction(1, 3), Fraction(7, 12)),
    "audio.aligner": (Fraction(1, 3), Fraction(7, 12)),
}


def layers_param(param: str) -> str:
    return param.replace("encoder", "layers")


@dataclass(frozen=True)
class Recipe:
    param: str  # that names the encoder
    family: str  # the module
    weights: Weights
    settings: Json = field(hash=False)  # the other params that decide its results
    runtime: Runtime

    def layers(self, depth: int, auto: tuple[Fraction, Fraction] | None = None) -> list[int]:
        """Returns the layers to average, for a model of this depth. Layer 0 is the embeddings.

        `auto` is the stretch of the depth that this kind of model has in place of the param's own.
        """
        wanted = self.settings.get("layers", "auto")
        if wanted == "auto":
            below, last = (math.floor(share * depth) for share in auto or AUTO_LAYERS[self.param])
            return list(range(below + 1, last + 1)) or [min(below + 1, depth)]
        if max(wanted) > depth:
            raise DeadpanError(
                f"{layers_param(self.param)} asks for layer {max(wanted)} of {self.weights.name}, which has layers "
                f"0 to {depth}. Choose among those, or set it to auto."
            )
        return list(wanted)
