"""The folders of `data.also_train`, whose samples join the manifest, of `data.leave_out` and of `data.folds_from`."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from pipeline.datasets.clip_checks import attach_clips
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.mustard import NO_FOLDS
from pipeline.datasets.previous_manifest import PreviousManifest
from pipeline.datasets.source import Corpus
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample, label_text
from pipeline.splits.seen import already_seen, is_of, marks_of_names
from pipeline.storage.manifest import read_manifest


def _read(param: str, folder: Path, task: str, valence: str) -> Corpus:
    if not folder.is_dir():
        raise DeadpanError(f"{param} names {folder.name}, and {folder} is not a folder. Put that dataset there.")
    return read_dataset(folder, task=task, valence=valence)[0]


def _fitting(samples: list[Sample], name: str, dataset: Dataset) -> tuple[list[Sample], list[str]]:
    """Those with a label that the models can learn, and a note on the others."""
    task = dataset.task
    classes = dataset.classes
    for sample in samples:
        label = sample.labels.get(task)
        if dataset.multi_label and isinstance(label, str):
            sample.labels[task] = [label]

    def fits(sample: Sample) -> bool:
        label = sample.labels.get(task)
        if isinstance(label, list):
            return dataset.multi_label and set(label) <= set(classes or ())
        return label in classes if classes else isinstance(label, int | float)

    kept = [sample for sample in samples if fits(sample)]
    others = sorted({label_text(sample.labels.get(task, "none")) for sample in samples if not fits(sample)})
    wanted = ", ".join(map(str, classes)) if classes else "numbers"
    if not kept:
        raise DeadpanError(
            f"data.also_train names {name}, whose {task} labels ({', '.join(others[:10])}) are not those of "
            f"raw/{dataset.name} ({wanted}). Relabel it, or pre-train on it and use train.init_from."
        )
    note = (
        f"{len(samples) - len(kept)} samples of {name} are left out for their {task} labels: {', '.join(others[:10])}."
    )
    return kept, [note] if others else []


def _previous_samples(name: str, previous: PreviousManifest) -> list[Sample]:
    samples = read_manifest(previous.workspace.stored_features)[0] if previous.exists else []
    return [sample for sample in samples if sample.corpus == name]


def _joining(name: str, dataset: Dataset, previous: PreviousManifest) -> tuple[list[Sample], list[str]]:
    """With their clips attached, and notes for the report. What a sample lacks is masked."""
    workspace = previous.workspace
    folder = workspace.raw / name
    if dataset.released and dataset.modalities != ["text"]:
        raise DeadpanError(
            f"raw/{dataset.name} has released features, which no other corpus shares. Unset data.also_train."
        )
    if not folder.exists() and (before := _previous_samples(name, previous)):
        previous.in_use = True
        warn(f"raw/{name} is not here, so its stored samples and features are used")
        return before, []
    corpus = _read("data.also_train", folder, dataset.task, "none" if dataset.valence == "none" else "own")
    samples, notes = _fitting(corpus.samples, name, dataset)
    samples = [
        replace(
            sample,
            id=f"{name}:{sample.id}",
            corpus=name,
            labels={task: label for task, label in sample.labels.items() if task in (dataset.task, "sarcasm")},
            dialogue=sample.dialogue and f"{name}:{sample.dialogue}",
            fold=None,
            split=None,
        )
        for sample in samples
    ]
    for sample in samples if dataset.pseudo_context else ():
        sample.context = []
        sample.context_speakers = []
        sample.turn_clips = []
        sample.context_clip = None
        sample.context_clip_span = None
    decodes = dataset.decodes("audio", "video")
    attach_clips(folder, samples, workspace.cache_folder / "clips", decodes)
    if decodes and (silent := sum(not sample.clip_sha256 for sample in samples)):
        notes.append(f"{silent} of the {len(samples)} samples of {name} have no usable clip, and train on their text.")
    return samples, notes


def joining_samples(dataset: Dataset, previous: PreviousManifest) -> list[Sample]:
    """Of every folder of `data.also_train`. What is to be said of them is added to the dataset's notes."""
    joined = []
    for name in dataset.also_train:
        samples, notes = _joining(name, dataset, previous)
        joined += samples
        dataset.notes += notes
        for note in notes:
            warn(note)
    return joined


def leave_out(corpus: Corpus, name: str, previous: PreviousManifest) -> None:
    """Takes the samples out of the corpus that the folder of this name has too, as a line, a clip or a context."""
    data = previous.data
    workspace = previous.workspace
    others = _read("data.leave_out", workspace.raw / name, data.task, "none").samples
    copies = deepcopy(corpus.samples)
    if data.modalities != ["text"]:
        attach_clips(previous.folder, copies, workspace.cache_folder / "clips")
        attach_clips(workspace.raw / name, others, workspace.cache_folder / "clips")
    seen = already_seen(copies, others)
    corpus.samples = [sample for sample in corpus.samples if sample.id not in seen]
    corpus.notes.append(f"{len(seen)} samples are left out, since {name} has them too.")
    if not corpus.samples:
        raise DeadpanError(f"raw/{name} has every sample of raw/{data.name}. Take it out of data.leave_out.")


def leave_out_speakers(corpus: Corpus, names: list[str], dataset: str) -> None:
    """Takes the lines of these speakers and shows out of the corpus."""
    known = marks_of_names({s.speaker for s in corpus.samples}, {s.show for s in corpus.samples})
    if absent := [name for name in names if known.keys().isdisjoint(marks_of_names([name], [name]))]:
        raise DeadpanError(
            f"data.leave_out_speakers names {absent[0]}, and raw/{dataset} has no such speaker or show. Correct it."
        )
    barred = marks_of_names(names, names)
    kept = [sample for sample in corpus.samples if not is_of(sample, barred)]
    if not kept:
        raise DeadpanError(f"data.leave_out_speakers leaves no sample of raw/{dataset}. Pre-train on other data.")
    corpus.notes.append(f"{len(corpus.samples) - len(kept)} samples are left out for their speaker or show.")
    corpus.samples = kept


def borrow_folds(corpus: Corpus, folder: Path, task: str) -> None:
    """For a part of a dataset: each sample keeps the official fold that it has in the whole."""
    official = {sample.id: sample.fold for sample in read_dataset(folder, task=task, valence="none")[0].samples}
    if unknown := [sample.id for sample in corpus.samples if official.get(sample.id) is None]:
        raise DeadpanError(
            f"data.folds_from is {folder.name}, and {folder} has no official fold for {', '.join(unknown[:5])}. "
            "Name a dataset that has folds for every sample, or set it to null."
        )
    for sample in corpus.samples:
        sample.fold = official[sample.id]
    corpus.protocol = "kfold"
    corpus.notes = [note for note in corpus.notes if note != NO_FOLDS]
