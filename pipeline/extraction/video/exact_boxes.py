"""The boxes in which the speaker is sought. None is carried over from a frame before, where the head was elsewhere."""

from collections.abc import Sequence

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.extraction.items import Item, Outcomes
from pipeline.extraction.video.boxes import detections


def extract(items: Sequence[Item], recipe: Recipe) -> Outcomes:
    return ((item, outcome) for item, outcome, _ in detections(items, recipe, 0, every_frame=True))
