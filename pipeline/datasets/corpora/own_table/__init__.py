"""A user's own tables, or another corpus's, read by general rules."""

import os
import re
import shlex
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from pipeline.datasets import cells
from pipeline.datasets.corpora.own_table.labelling import Pairs, labelled_rows
from pipeline.datasets.corpora.own_table.roles import BY_WHISPER
from pipeline.datasets.corpora.own_table.rows import WITHIN, Entry, read_chosen_tables
from pipeline.datasets.corpora.own_table.scenes import read_scenes
from pipeline.datasets.corpora.own_table.table_choice import without_a_table
from pipeline.datasets.problems import first_few
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables.class_folders import ClassFolders
from pipeline.datasets.tables.column_names import ROLES
from pipeline.datasets.tables.table import TEXT_SOURCE, Table
from pipeline.datasets.tables.tiers import TierTable
from pipeline.datasets.usage import describe_unused_columns, describe_unused_sheets
from pipeline.messages.errors import ClipError, warn
from pipeline.schema.sample import Sample, in_natural_order

LONGEST_LINE_S = 60  # a longer clip is taken for an episode


def _split_by_clip_folders(source: Source, samples: list[Sample]) -> None:
    """Gives a table without a split that of its clips' folders, as in `data/train/a.wav`."""
    if any(sample.split for sample in samples) or "split" in source.reading.mapped:
        return
    folders = [PurePosixPath(sample.clip).parent if sample.clip else PurePosixPath() for sample in samples]
    split_named_in = partial(cells.split_named_in, split_names=source.reading.split_names)
    named = {folder: next(filter(None, map(split_named_in, folder.parts[::-1])), None) for folder in set(folders)}
    splits = set(named.values())
    if len(splits - {None}) < 2:
        return
    if None in splits or "train" not in splits:
        source.notes.append(
            "Only some clips lie in folders named as splits, so no split is used. To use one, add a `split` column."
        )
        return
    for sample, folder in zip(samples, folders, strict=True):
        sample.split = named[folder]
    source.notes.append("The split is that of the clips' folders. For cross-validation, give --column split=none.")


def _fold_name(cell: object) -> str:
    """Returns `3` for `3`, `3.0` and `fold 3`."""
    name = re.sub(r"^fold[\s_-]*", "", cells.whole(cell).lower())
    if name.startswith("-"):
        raise ValueError("give each row the fold that tests it, or set data.columns.fold=none (--column fold=none)")
    return name


def _read_folds(source: Source, pairs: list[tuple[Entry, Sample]]) -> None:
    """Reads the folds, and numbers them from 0. Beside a fixed split, folds count only if every sample has one."""
    if not any("fold" in entry.row.cells for entry, _ in pairs):
        return
    rows = [entry.row for entry, _ in pairs]
    if any(sample.split for _, sample in pairs):
        is_complete = all(not row.is_empty("fold") and cells.parses(_fold_name, row.cells["fold"]) for row in rows)
        use = "set split.protocol=kfold" if is_complete else "give every row a fold, and set split.protocol=kfold"
        source.notes.append(f"The table has a split and folds, of which the split is used. For the folds, {use}.")
        if not is_complete:
            return
    names = [source.parse(row, "fold", _fold_name) for row in rows]
    numbers = {name: number for number, name in enumerate(in_natural_order(set(filter(None, names))))}
    for (_, sample), name in zip(pairs, names, strict=True):
        sample.fold = numbers.get(name or "")


def recognises(source: Source) -> bool:
    return bool(source.tables(at_least=0) or without_a_table(source))


def holds_class_folders(folder: Path, reading: Reading) -> bool:
    """Whether its subfolders are classes with a clip for each line, and not seasons with their episodes."""
    from pipeline.datasets.episodes import SUBTITLE_SUFFIXES
    from pipeline.media.probing import probe

    source = Source(folder, "", reading)
    if source.annotations(*SUBTITLE_SUFFIXES) or not any(
        isinstance(table, ClassFolders) for table in without_a_table(source)
    ):
        return False
    lengths = []
    for path in source.clips.paths:
        with suppress(ClipError):
            lengths.append(probe(folder / path, False))
    return bool(lengths) and max(lengths) <= LONGEST_LINE_S


def _require_words(source: Source, samples: list[Sample]) -> None:
    """Stops at clips in class folders that have no transcript, unless the caller keeps them."""
    if not (ids := [sample.id for sample in samples if not sample.utterance]) or source.problems:
        return
    command = " ".join(["deadpan lines", shlex.quote(str(source.folder)), *source.given.for_a_shell()])
    cause = (
        f"{len(ids)} clips have no transcript ({first_few(ids)}), and training needs their words; `{command}` "
        "transcribes them into a table with the folders' labels, or put a.txt beside each a.wav"
    )
    if source.keep_untranscribed:
        source.notes.append(f"{cause}.")
    else:
        source.problems.add(str(source.folder), cause)


def _note_whole_recordings(source: Source, samples: list[Sample]) -> None:
    lines = defaultdict(set)
    for sample in samples:
        if sample.clip and not sample.clip_span:
            lines[sample.clip].add(sample.utterance)
    if shared := [clip for clip, texts in lines.items() if len(texts) > 1]:
        source.notes.append(
            f"Different lines each have the whole of {first_few(shared)} as their clip. If they are parts of it, "
            "name their times with --column start=NAME, and --column end=NAME or --column duration=NAME."
        )


def _note_clips(source: Source, samples: list[Sample]) -> None:
    if alone := [sample for sample in samples if sample.context_cuts and not sample.context]:
        source.notes.append(
            f"The context clip is not used for {first_few([sample.id for sample in alone])} "
            f"({alone[0].context_cuts[0].clip}), since no context is written out. Add its words under `context`."
        )
    for sample in alone:
        sample.context_clip = None
        sample.context_clip_span = None
    if heard := sum(sample.other_columns.get(TEXT_SOURCE) == BY_WHISPER for sample in samples):
        source.notes.append(f"{heard} of the {len(samples)} lines are Whisper's transcripts, and may be wrong.")


def read_unlabelled(source: Source, keeps_columns: bool = False) -> Pairs:
    """Reads a table of lines to predict or to transcribe, of which each needs only its text or its clip.

    If the caller `keeps_columns` and writes them all out again, none is named as unused.
    """
    entries = read_chosen_tables(source, labelled=False)
    pairs = list(zip(entries, read_scenes(source, entries, labelled=False), strict=True))
    for entry, sample in pairs:
        for clip in dict.fromkeys(filter(None, [sample.clip, *(cut.clip for cut in sample.context_cuts)])):
            if not os.path.isfile(source.folder / clip):  # noqa: PTH113 (a cell may be too long for a name)
                source.problems.add(entry.row.where, f"{source.folder / clip} does not exist; correct the path")
    for doubt in source.clips.doubts:
        source.problems.add(doubt, "they have one name; give the path in a `clip` column")
    source.problems.raise_any()
    has_columns = not any(isinstance(table, ClassFolders) for table in source.used_tables)
    unused = describe_unused_columns(source) if has_columns and not keeps_columns else []
    unused += describe_unused_sheets(source)
    for note in dict.fromkeys([*source.notes, *(f"not used: {left}" for left in unused)]):
        warn(note)
    return pairs


def _with_words(source: Source, pairs: Pairs) -> Pairs:
    """Leaves out the rows without a text. Those that may not lack one have been reported."""
    empty = [s.id for entry, s in pairs if not s.utterance and not isinstance(entry.table, ClassFolders)]
    if not empty or source.problems:
        return pairs
    source.notes.append(f"{len(empty)} rows have no text, and are left out: {first_few(empty)}.")
    left_out = set(empty)
    return [(entry, sample) for entry, sample in pairs if sample.id not in left_out]


def _taken_columns(source: Source, table: Table) -> dict[str, str]:
    """Returns the headers that a table's roles were given, as a description would state them."""
    mapping = source.used_tables[table]
    roles = {"label" if role == source.task else role: name for role, name in mapping.roles.items()}
    taken = {role: mapping.headers[name] for role, name in roles.items() if role in ROLES and name in mapping.written}
    within = [mapping.headers[name] for role, name in roles.items() if role.startswith(WITHIN.partition("{")[0])]
    if within and "dialogue" in taken:
        taken["dialogue"] = ",".join([*within, taken["dialogue"]])
    return taken


def _keep_guesses(source: Source) -> None:
    """Adds the table that was chosen, and the columns that all tables have in common, to `source.guessed`."""
    tables = [table for table in source.used_tables if not isinstance(table, ClassFolders | TierTable)]
    if not tables:
        return
    first, *others = (_taken_columns(source, table) for table in tables)
    source.guessed["columns"] = {role: name for role, name in first.items() if all(o.get(role) == name for o in others)}
    if len(tables) == 1:  # the tables of several splits are found by their names
        source.guessed["files"] = list(map(source.name, tables if tables[0].sheet else tables[0].files))


def read(source: Source) -> Corpus:
    entries = read_chosen_tables(source, labelled=True)
    for entry in entries:
        source.problems.claim_id(entry.id, entry.row.where)
    pairs = list(zip(entries, read_scenes(source, entries, labelled=True), strict=True))
    _split_by_clip_folders(source, [sample for _, sample in pairs])
    pairs = labelled_rows(source, _with_words(source, pairs))
    _read_folds(source, pairs)
    samples = [sample for _, sample in pairs]
    _require_words(source, samples)
    _note_clips(source, samples)
    _note_whole_recordings(source, samples)
    splits = {sample.split for sample in samples}
    if None in splits and len(splits) > 1 and not source.problems:
        cause = "only some of its tables give a split; add a `split` column to the others"
        source.problems.add(str(source.folder), cause)
    _keep_guesses(source)
    return Corpus(samples, protocol="kfold" if None in splits else "fixed")
