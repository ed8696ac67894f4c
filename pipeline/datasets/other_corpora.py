"""Datasets beside the main one: of `data.also_train`, `data.leave_out`, `data.folds_from` and `deadpan evaluate`."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.datasets.clip_checks import attach_clips
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.mustard import NO_FOLDS
from pipeline.datasets.description import DESCRIPTION, check_command, how_to_describe, names_an_option, read_description
from pipeline.datasets.previous_manifest import PreviousManifest
from pipeline.datasets.read_options import Reading, parse_options
from pipeline.datasets.source import Corpus
from pipeline.datasets.tables.column_names import headers_in
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample, column_name, label_text
from pipeline.splits.seen import already_seen, is_of, marks_of_names
from pipeline.storage.manifest import read_manifest

# The settings about which a second dataset is not asked as a whole: its own files settle them.
_NOT_ASKED = ("files", "columns", "on_missing_label", "test_labels", "header", "split_names", "keep_text")


def inherited_reading(path: Path, given: Reading, main: Reading, is_the_same_folder: bool = False) -> Reading:
    """Returns the options for a second dataset, with what it takes from the `main` one unless it says otherwise.

    That is whether the text is kept as written and whether a sample has several labels, which the models decide. A
    table in the main dataset's own folder takes all its settings.
    """
    shared = {"keep_text": main.keep_text, "multi_label": main.multi_label is True or None}
    settings: dict[str, Any] = {name: value for name, value in shared.items() if value}
    if is_the_same_folder:
        settings = main.overridden({"files": [], "test_labels": "auto"} if path.is_file() else {}).stated()
    elif description := read_description(path):
        settings = {name: value for name, value in settings.items() if name not in description.stated()}
    return Reading(**settings).overridden(given.stated())


def _essentials(corpus: Corpus, task: str) -> list[object]:
    return [
        (s.turns, s.speaker, s.show, s.labels.get(task), s.valence, s.clip, s.clip_span, s.fold) for s in corpus.samples
    ]


def _unsaid_settings(corpus: Corpus, main: Reading) -> Iterator[dict[str, Any]]:
    """Yields each setting of the main dataset that could apply to this corpus, and of which it says nothing."""
    stated = corpus.stated.stated()
    for name, value in main.stated().items():
        is_known = name == "encoding" and not any("is not UTF-8" in note for note in corpus.notes)
        if name not in (*_NOT_ASKED, *stated) and value != getattr(corpus.reading, name) and not is_known:
            yield {name: value}
    for role, header in main.mapped.items():
        is_another = column_name(header) != column_name(corpus.reading.mapped.get(role))
        is_there = column_name(header) in corpus.headers or set(headers_in(header)) <= corpus.headers
        if role not in corpus.stated.mapped and is_there and is_another:
            yield {"columns": {role: header}}


def read_other(
    path: Path,
    main: Reading,
    task: str,
    valence: str = "none",
    format_: str = "auto",
    given: Reading | None = None,
    keep_unlabelled: bool = False,
) -> Corpus:
    """Reads a dataset that is used beside one that was read with the settings `main`.

    Only its own description and the `given` options say how. If it has no description, and one of those settings would
    change its samples, nothing tells which reading is right, and the user is asked.
    """
    given = given or Reading()

    def read(settings: dict[str, Any]) -> tuple[Corpus, str]:
        return read_dataset(path, format_, task, valence, given.overridden(settings), keep_unlabelled)

    def saving(settings: Reading) -> str:
        return f"`{check_command(path, task, *settings.overridden(given.stated()).for_a_shell(), '--save')}`"

    is_described = read_description(path) is not None
    try:
        corpus, found_format = read({})
    except DeadpanError as error:
        if not names_an_option(str(error)):
            raise
        shared = main.overridden({"files": []})
        if is_described or not shared.stated():
            raise DeadpanError(f"{error}\n{how_to_describe(path, task)}") from error
        raise DeadpanError(
            f"{error}\nThe settings of the main dataset hold only for its own folder. If {path} is written in the same "
            f"way, say so with {saving(shared)}."
        ) from error
    doubtful = Reading()
    for setting in _unsaid_settings(corpus, main) if found_format == "table" and not is_described else ():
        with suppress(DeadpanError):  # so the setting is not one of this dataset
            if _essentials(read(setting)[0], task) != _essentials(corpus, task):
                doubtful = doubtful.overridden(setting)
    if names := list(doubtful.stated()):
        raise DeadpanError(
            f"{path} can be read in two ways: the main dataset's {' and '.join(names)} would change its samples, and "
            f"it has no {DESCRIPTION} to say whether that is right. If it is written like the main dataset, run "
            f"{saving(doubtful)}. If it is not, run {saving(Reading())}, and look at what that prints."
        )
    return corpus


def reading_of(dataset: Dataset) -> Reading:
    """Returns the settings that a dataset was read with."""
    return parse_options(dataset.read_with).overridden({"multi_label": True} if dataset.multi_label else {})


def _read(
    param: str, folder: Path, main: Reading, task: str, valence: str = "none", keep_unlabelled: bool = False
) -> Corpus:
    if not folder.is_dir():
        raise DeadpanError(f"{param} names {folder.name}, and {folder} is not a folder. Put that dataset there.")
    if keep_unlabelled:  # its labels are not used
        main = main.overridden({"label_codes": [], "multi_label": "auto", "columns": {"label": None}})
    given = inherited_reading(folder, Reading(), main)
    return read_other(folder, main, task, valence, given=given, keep_unlabelled=keep_unlabelled)


def _fitting(samples: list[Sample], name: str, dataset: Dataset) -> tuple[list[Sample], list[str]]:
    """Returns the samples with a label that the models can learn, and a note on the others."""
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
            f"raw/{dataset.name} ({wanted}). Say what its labels mean with "
            f"label_codes in raw/{name}/{DESCRIPTION}, or pre-train on it and use train.init_from."
        )
    note = (
        f"{len(samples) - len(kept)} samples of {name} are left out for their {task} labels: {', '.join(others[:10])}."
    )
    return kept, [note] if others else []


def _previous_samples(name: str, previous: PreviousManifest) -> list[Sample]:
    samples = read_manifest(previous.workspace.stored_features)[0] if previous.exists else []
    return [sample for sample in samples if sample.corpus == name]


def _joining(name: str, dataset: Dataset, previous: PreviousManifest) -> tuple[list[Sample], list[str]]:
    """Returns one folder's samples with their clips attached, and notes for the report."""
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
    valence = "none" if dataset.valence == "none" else "own"
    corpus = _read("data.also_train", folder, reading_of(dataset), dataset.task, valence)
    for note in corpus.notes:
        warn(f"{name}: {note}")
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
    """Returns the samples of every folder of `data.also_train`, and adds notes on them to the dataset."""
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
    others = _read("data.leave_out", workspace.raw / name, corpus.stated, data.task, keep_unlabelled=True).samples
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
    """Gives each sample of a part of a dataset the official fold that it has in the whole."""
    whole = _read("data.folds_from", folder, corpus.stated, task, keep_unlabelled=True)
    official = {sample.id: sample.fold for sample in whole.samples}
    if unknown := [sample.id for sample in corpus.samples if official.get(sample.id) is None]:
        raise DeadpanError(
            f"data.folds_from is {folder.name}, and {folder} has no official fold for {', '.join(unknown[:5])}. "
            "Name a dataset that has folds for every sample, or set it to null."
        )
    for sample in corpus.samples:
        sample.fold = official[sample.id]
    corpus.protocol = "kfold"
    corpus.notes = [note for note in corpus.notes if note != NO_FOLDS]
