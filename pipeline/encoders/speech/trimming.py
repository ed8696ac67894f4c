"""What of a clip the speech encoder hears."""

from pipeline.encoders.extraction.items import Item
from pipeline.storage.files import Json


def features_item(clip: Item, timing: Json, trim: bool) -> Item:
    """The features depend on the transcript only where the sound is trimmed to its words."""
    return Item({"clip": clip.inputs["clip"], "span": timing["speech"] if trim else None}, clip.clip)
