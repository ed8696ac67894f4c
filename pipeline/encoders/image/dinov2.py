"""DINOv2, the stand-in for CLIP."""

from typing import Any

from transformers import BitImageProcessor

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import tuned_or_plain
from pipeline.encoders.fast.square_crops import calibrate, probe
from pipeline.encoders.image import ImageEncoder
from pipeline.encoders.image.transformers_image import TransformersImage
from pipeline.messages.errors import explained
from pipeline.runtime.batching import Engine

ACCEPTS = ("dinov2",)


class Dinov2(TransformersImage):
    def load_processor(self) -> Any:
        """Loads the image processor. A crop whose width is not given is square."""
        with explained(f"{self.weights.name} has no usable preprocessor_config.json", "Complete its folder."):
            saved, _ = BitImageProcessor.get_image_processor_dict(self.weights.path)
            if "height" in (crop := saved.get("crop_size") or {}):
                crop.setdefault("width", crop["height"])
            return BitImageProcessor.from_dict(saved)


def _tune(plain: Dinov2, engine: Engine) -> ImageEncoder:
    from pipeline.encoders.fast.folded_dinov2 import fold

    return fold(plain.model, plain.prepare, engine)


def load(recipe: Recipe, engine: Engine) -> ImageEncoder:
    return tuned_or_plain(recipe, engine, Dinov2, _tune, probe, calibrate=calibrate)
