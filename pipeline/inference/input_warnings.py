"""Warnings of what the models could not read, hear or see of a new sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.extraction.language_fit import line_warnings
from pipeline.extraction.people import without_speaker
from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import read_detections, read_text_faults
from pipeline.storage.store import Store

NO_PICTURE = "The clip has no picture, and the models were trained with pictures. They answer without one."
NO_PEOPLE = "Nobody was found in the picture, so the models saw nothing of the line."
NO_SPEAKER = "Nobody who is visible was found to speak, so the models saw no picture of the line."
SILENT = "The clip is silent or has no sound, so the models heard nothing of the line."
CUT_LINE = "The line is too long for text.max_tokens, so its end was cut off."
CUT_CONTEXT = "The context is too long for text.max_tokens, so a part of it was cut off."
UNKNOWN_SCRIPT = "The tokenizer does not know some of these characters, so the models could not read them."
OF_THE_LINE = ("utterance", "both")  # the parts of a sample that hold its line


def _unread(features: Path) -> Iterator[tuple[str, str]]:
    faults = read_text_faults(features)
    yield from ((id_, CUT_LINE) for id_ in faults.cut_lines)
    yield from ((id_, CUT_CONTEXT) for id_ in faults.cut_contexts)
    yield from ((id_, UNKNOWN_SCRIPT) for id_ in faults.unknown_script)


def _unheard(features: Path) -> Iterator[tuple[str, str]]:
    sounds = Store(features / "audio")
    for key in sounds:
        id_, _, part = key.rpartition("/")
        if part in OF_THE_LINE and not len(sounds.read(key, ["times"])["times"]):
            yield id_, SILENT


def _unseen(samples: Sequence[Sample], features: Path, only_the_speaker: bool) -> Iterator[tuple[str, str]]:
    pictures = {clip.id: clip for clip in read_detections(features).values() if clip.part in OF_THE_LINE}
    for sample in samples:
        clip = pictures.get(sample.id)
        if clip is None:
            yield sample.id, NO_PICTURE
        elif only_the_speaker and without_speaker([clip]):
            yield sample.id, NO_SPEAKER
        elif not clip.boxes:
            yield sample.id, NO_PEOPLE


def input_warnings(samples: Sequence[Sample], features: Path, info: FeatureInfo, root: Path) -> dict[str, list[str]]:
    """Returns the warnings of samples that were extracted into `features`, by id. Encoders' paths start from `root`."""
    encoders = {param: encoder.name for param, encoder in info.encoders.items()}
    found = defaultdict(list, line_warnings(samples, encoders, root))
    faults: list[tuple[str, str]] = []
    if "text" in info.dataset.modalities:
        faults += _unread(features)
    if "audio" in info.dataset.modalities:
        faults += _unheard(features)
    if info.dataset.decodes("video"):
        faults += _unseen(samples, features, info.params["vision"]["people"] == "speaker")
    for id_, message in faults:
        found[id_].append(message)
    return dict(found)
