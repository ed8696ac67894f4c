"""What of a clip the speech encoder hears."""

from pipeline.extraction.items import Item
from pipeline.schema.feature_stores import ClipTiming


def features_item(clip: Item, timing: ClipTiming, trim: bool) -> Item:
    """The features depend on the transcript only where the sound is trimmed to its words."""
    sound = {name: value for name, value in clip.inputs.items() if name not in ("words", "second_part")}
    return Item(sound | {"span": timing.speech if trim else None}, clip.clip)
