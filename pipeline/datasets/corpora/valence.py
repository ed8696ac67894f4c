"""Where a dataset's valence labels come from, as `data.valence` says."""

from pathlib import Path

from pipeline.datasets import cells
from pipeline.datasets.corpora.mustard_pp import ANNOTATIONS
from pipeline.datasets.source import Corpus, DatasetFolder, Source
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample


def _join(path: Path, samples: list[Sample]) -> None:
    table = Source(path, "")
    valences = {}
    for row in table.rows(table.open(path)[0], ["scene", "valence"]):
        if not row.is_empty("valence"):
            valences[table.parse(row, "scene", cells.text)] = table.parse(row, "valence", cells.valence)
    table.problems.raise_any()
    for sample in samples:
        sample.valence = valences.get(sample.id)


def _join_named(source: Source, samples: list[Sample], name: str) -> None:
    folder = source.folder.parent / name
    remedy = "Put MUStARD++'s table there, or set data.valence to own or none."
    if not folder.is_dir() or not (path := DatasetFolder(folder).find(ANNOTATIONS)):
        raise DeadpanError(f"data.valence is {name}, and {folder / ANNOTATIONS} does not exist. {remedy}")
    _join(path, samples)
    if all(sample.valence is None for sample in samples):
        raise DeadpanError(f"{path} has no valence for any id of {source.folder}. {remedy}")


def _join_from_same_folder(source: Source, samples: list[Sample]) -> None:
    if path := source.find(ANNOTATIONS):
        _join(path, samples)
    else:
        source.notes.append(
            f"No sample has a valence, so PC-MNet warms up without that loss. Put {ANNOTATIONS} beside the "
            "annotations, or name its folder in data.valence."
        )


def settle_valence(source: Source, corpus: Corpus, choice: str) -> None:
    if choice == "none":
        for sample in corpus.samples:
            sample.valence = None
    elif choice != "own":
        _join_named(source, corpus.samples, choice)
    elif corpus.borrows_valence:
        _join_from_same_folder(source, corpus.samples)
