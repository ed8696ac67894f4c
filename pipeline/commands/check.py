"""Read a dataset as the pipeline would, and list its guesses, its problems and what gives its labels away."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.commands.options import AsJson, Format, with_reading_options
from pipeline.datasets import cells
from pipeline.datasets.assembly import scoring_note
from pipeline.datasets.clip_checks import attach_clips, undecodable
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.own_table.votes import AGREEMENT
from pipeline.datasets.description import (
    DESCRIPTION,
    Description,
    described_folder,
    read_description,
    write_description,
)
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import Corpus
from pipeline.evaluation.audit import find_shortcuts
from pipeline.media.bad_clips import describe
from pipeline.messages.errors import DeadpanError, listing, shortened, warn
from pipeline.reports.shortcut_warnings import as_text
from pipeline.schema.dataset import OUR_SPLIT
from pipeline.schema.sample import Sample, in_natural_order, label_text
from pipeline.splits.relations import conflicting_labels

FIELDS = ("id", "utterance", "speaker", "context", "context_speakers", "show", "valence", "split", "fold")
CLIP_FIELDS = ("clip", "context_clip", "clip_format", "context_clip_format")
CLIPS_SHOWN = 10
UNUSED_SHOWN = 60


def _check_clips(folder: Path, samples: list[Sample], quick: bool) -> None:
    if not any(sample.clip or sample.context_cuts for sample in samples):
        warn("no sample has a clip. Add clips, or run with -S 'data.modalities=[text]'.")
        return
    bad = attach_clips(folder, samples, None)
    bad += () if quick else undecodable(folder, samples)
    if bad:
        lines = shortened(describe(bad, len(bad)), CLIPS_SHOWN)
        warn(listing(f"{len(bad)} clips are missing or unusable (a text-only run needs none):", lines))


def _as_json(sample: Sample, task: str) -> str:
    start, end = sample.clip_span or (None, None)
    record = {name: getattr(sample, name) for name in (*FIELDS, *CLIP_FIELDS)}
    record |= {"start": start, "end": end}
    record["context_cuts"] = [[cut.clip, *(cut.span or ())] for cut in sample.context_cuts]
    if cells.parses(cells.number, share := sample.other_columns.get(AGREEMENT)):
        record[AGREEMENT] = cells.number(share)
    if isinstance(sample.labels.get(task), list):
        record["labels"] = sample.labels[task]
    return json.dumps(record | sample.labels)


def _label_counts(samples: list[Sample], task: str) -> str:
    labels = [sample.labels[task] for sample in samples if task in sample.labels]
    if scores := [label for label in labels if isinstance(label, float)]:
        return f"{min(scores)} to {max(scores)}"
    counts = Counter(str(name) for label in labels for name in (label if isinstance(label, list) else [label]))
    listed = ", ".join(f"{name}: {counts[name]}" for name in in_natural_order(counts))
    return f"{listed} (several a sample)" if isinstance(labels[0], list) else listed


def _usage(corpus: Corpus, description: Description | None) -> list[str]:
    described = description.as_yaml().splitlines() if description else []
    parts = {
        f"{DESCRIPTION} says:": described,
        "Columns taken:": corpus.columns,
        "Not used:": shortened(corpus.unused, UNUSED_SHOWN),
    }
    return [listing(heading, lines) for heading, lines in parts.items() if lines]


def _save(path: Path, corpus: Corpus, format_: str, task: str) -> Path:
    """Writes how the dataset was read into its folder, and returns the file."""
    folder = path.parent if path.is_file() else path
    settings = corpus.reading.stated()
    if path.is_file():
        settings["files"] = [path.name]
    if (described := described_folder(path)) and described != folder:
        raise DeadpanError(f"{described / DESCRIPTION} describes {path} already. Put the settings there.")
    if read_dataset(path, format_, task, reading=corpus.reading, keep_untranscribed=True)[0].samples != corpus.samples:
        settings["columns"] = corpus.stated.mapped  # in nested records, to name a column changes how turns are found
    write_description(folder, Description(task=task, format=format_, **settings))
    return folder / DESCRIPTION


def check(
    folder: Annotated[Path, Argument(help="A dataset's folder, or its annotation file.")],
    format_: Format = "auto",
    task: Annotated[str | None, Option(help="The label to read. Default: the description's, or sarcasm.")] = None,
    reading: Reading | None = None,
    quick: Annotated[bool, Option("--quick", help="Check the clips' headers, and do not decode them.")] = False,
    as_json: AsJson = False,
    save: Annotated[bool, Option("--save", help=f"Write how it was read into the folder's {DESCRIPTION}.")] = False,
) -> None:
    description = read_description(folder)
    task = task or (description and description.task) or "sarcasm"
    corpus, format_ = read_dataset(folder, format_, task, reading=reading, keep_untranscribed=True)
    if save:
        print(f"{_save(folder, corpus, format_, task)} says how it is read. Correct what is wrong.", file=sys.stderr)
    samples = corpus.samples
    for note in corpus.notes:
        warn(note)
    if scored := scoring_note(corpus, task):
        warn(scored)
    if not corpus.released:
        _check_clips(folder.parent if folder.is_file() else folder, samples, quick)
    if len({label_text(sample.labels[task]) for sample in samples if task in sample.labels}) == 1:
        warn(f"every sample has the same {task} label, so training will be refused. Add samples of another class.")
    for note in conflicting_labels(samples, task):
        warn(note)
    tasks = list(dict.fromkeys(name for sample in samples for name in sample.labels))
    audited = [task] if task in tasks else tasks
    shortcuts = [
        text if len(audited) == 1 else f"{name}: {text}"
        for name in audited
        for text in as_text(find_shortcuts(samples, name), name)
    ]
    if as_json:
        for text in shortcuts:
            warn(text)
        for text in _usage(corpus, description):
            print(text, file=sys.stderr)
        for sample in samples:
            print(_as_json(sample, task))
        return
    print(f"{folder}: {len(samples)} samples, format {format_}")
    for name in tasks:
        print(f"  {name}: {_label_counts(samples, name)}")
    if unlabelled := sum(not sample.labels for sample in samples):
        print(f"  without a label: {unlabelled}")
    print(f"  with a valence: {sum(sample.valence is not None for sample in samples)}")
    if parts := Counter(sample.split for sample in samples if sample.split):
        sizes = ", ".join(f"{part}: {parts[part]}" for part in ("train", "valid", "test"))
        print(f"  {OUR_SPLIT if corpus.split_is_ours else 'fixed split'}: {sizes}")
    for text in [*_usage(corpus, description), *shortcuts]:
        print(f"\n{text}")


command = with_reading_options(check)
