"""UR-FUNNY: the v2 pickles, or their transcripts as JSON. Context and punchline share one video."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import read_dialogue, read_label
from pipeline.datasets.corpora.released import ReleasedFeatures
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables.table import Row
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample

LANGUAGE = "language_sdk.pkl"
LABELS = "humor_label_sdk.pkl"
FOLDS = "data_folds.pkl"
FEATURES = {"audio": "covarep_features_sdk.pkl", "video": "openface_features_sdk.pkl"}
COLUMNS = ("punchline_sentence", "context_sentences")


def _language_file(source: Source) -> Path | None:
    """Returns the pickle of transcripts, unless another file is named as the dataset."""
    return next((path for path in source.annotations(".pkl") if path.name.lower() == LANGUAGE), None)


def recognises(source: Source) -> bool:
    return bool(_language_file(source) or source.tables(*COLUMNS[:1], at_least=1))


def _mapping(source: Source, name: str) -> dict[str, Any]:
    from pipeline.datasets.corpora.released import load_pickle

    path = source.require(name)
    if not isinstance(content := load_pickle(path), Mapping):
        raise DeadpanError(f"{path} is not a dictionary. Use the file from UR-FUNNY v2.")
    return {str(key): value for key, value in content.items()}


def _rows(source: Source) -> list[Row]:
    if not (path := _language_file(source)):
        table = source.the_one(source.tables(*COLUMNS, at_least=1), "punchline_sentence")
        return source.rows(table, ["id", *COLUMNS, "label"])
    labels = _mapping(source, LABELS)
    return [
        Row(
            f"{path}, entry {id_}",
            {**(entry if isinstance(entry, Mapping) else {}), "id": id_, "label": labels.get(id_)},
        )
        for id_, entry in _mapping(source, LANGUAGE).items()
    ]


def _released(source: Source, samples: list[Sample]) -> dict[str, Any]:
    features = ReleasedFeatures(source)
    for modality, name in FEATURES.items():
        by_id = _mapping(source, name)
        for sample in samples:
            try:
                entry = by_id[sample.id]
                context = [word for sentence in entry["context_features"] for word in sentence]
                features.add(sample, modality, context, entry["punchline_features"])
            except (KeyError, TypeError, ValueError) as error:
                source.problems.add(
                    f"{source.find(name)}, entry {sample.id}", f"{error!r}; use the file from UR-FUNNY v2"
                )
    return features.finish()


def read(source: Source) -> Corpus:
    samples = []
    for row in _rows(source):
        sample = read_dialogue(source, row, *COLUMNS)
        read_label(source, row, sample, "humor", "label", cells.binary)
        samples.append(sample)
    corpus = Corpus(samples)
    if source.find(FOLDS):
        folds = _mapping(source, FOLDS)
        split_of = {str(id_): cells.split(name) for name in ("train", "dev", "test") for id_ in folds.get(name, [])}
        for sample in samples:
            sample.split = split_of.get(sample.id)
        corpus = Corpus([sample for sample in samples if sample.split], protocol="fixed", benchmark="urfunny")
        if left_out := len(samples) - len(corpus.samples):
            source.notes.append(f"{left_out} samples are in no part of {FOLDS}, and were left out.")
    if source.find(FEATURES["audio"]) and not any(source.clips.named(sample.id) for sample in samples):
        corpus.released = _released(source, corpus.samples)
        return corpus
    for sample in samples:
        sample.clip = source.clips.named(sample.id) or f"urfunny2_videos/{sample.id}.mp4"
        sample.shared_clip = bool(sample.context)
    return corpus
