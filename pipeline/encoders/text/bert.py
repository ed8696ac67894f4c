"""BERT and its kin. No norm follows their last layer, so those above the chosen ones are left out."""

from typing import Any

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.fast import tuned_or_plain
from pipeline.encoders.fast.calibration import DIALOGUES
from pipeline.encoders.text import TextEncoder
from pipeline.encoders.text.transformers_text import TransformersText, probe
from pipeline.encoders.weights.pretrained import load_config, load_text_tower
from pipeline.runtime.batching import Engine

ACCEPTS = ("bert", "albert", "roberta", "xlm-roberta", "camembert")


class Bert(TransformersText):
    def choose_layers(self, recipe: Recipe) -> list[int]:
        return recipe.layers(load_config(recipe.weights).num_hidden_layers)

    def load_model(self, recipe: Recipe) -> Any:
        # ALBERT with several groups shares its layers out by their count.
        whole = getattr(load_config(recipe.weights), "num_hidden_groups", 1) > 1
        depth = None if whole else max(self.choose_layers(recipe))
        return load_text_tower(recipe.weights, depth, dtype=self.engine.dtype)


def _tune(plain: Bert, engine: Engine) -> TextEncoder:
    from pipeline.encoders.fast.padded_text import PaddedBert

    return PaddedBert(plain)


def _calibrate(encoder: TextEncoder) -> None:
    for context, utterance in DIALOGUES:
        encoder([encoder.tokenize(context.split(), utterance.split())])


def load(recipe: Recipe, engine: Engine) -> TextEncoder:
    return tuned_or_plain(recipe, engine, Bert, _tune, probe, start=engine, calibrate=_calibrate)
