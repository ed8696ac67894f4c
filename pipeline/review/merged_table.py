"""The merged table: a new folder of `raw/`, named after its content, so that no file there is ever changed."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ruamel.yaml import YAML, CommentedMap

from pipeline.config.params import Params
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.own_table.roles import ENDINGS, ROLES, TEXT_SOURCE, names_for
from pipeline.datasets.description import DESCRIPTION, Description, write_description
from pipeline.datasets.read_options import ReadingParams
from pipeline.datasets.source import SYNTHETIC_MARKER
from pipeline.messages.errors import DeadpanError
from pipeline.review.collection import Collection
from pipeline.review.consensus import Outcome, outcome
from pipeline.review.origin import Origins, base_name, remember
from pipeline.schema.sample import Cut, Sample
from pipeline.storage.files import csv_text, digest, temporary_folder, write_bytes, write_text

TABLE = "table.csv"
ROLE_NAMES = {name for role in ROLES for name in names_for(role, {})}
ROLE_ENDINGS = tuple(ending for endings in ENDINGS.values() for ending in endings)


@dataclass(frozen=True)
class MergedTable:
    name: str  # of its folder under raw/
    text: str
    lines: int
    new_labels: int
    changed_labels: int
    fixed_lines: int  # in their transcript or span
    left_out: int
    is_test_withheld: bool
    held_back: int  # labels of a withheld test part, which wait until all its lines have one


def _listed(pieces: list[object]) -> str:
    return json.dumps(pieces, ensure_ascii=False) if any(piece not in ("", None) for piece in pieces) else ""


def _place(cut: Cut) -> tuple[object, ...]:
    return (cut.clip, *(cut.span or ()))


def _fixed(samples: list[Sample], outcomes: dict[str, Outcome]) -> Iterator[Sample]:
    """Applies each fix to its line, and to the contexts in which that line is a turn, found by its clip or dialogue."""
    fixes: dict[tuple[object, ...], Outcome] = {}
    for sample in samples:
        fix = outcomes[sample.id]
        if fix.transcript or fix.span:
            if sample.clip:
                fixes[_place(Cut(sample.clip, sample.clip_span))] = fix
            if sample.dialogue:
                fixes[sample.dialogue, sample.speaker, sample.utterance] = fix
    for sample in samples:
        context = list(sample.context)
        for turn, (speaker, text) in enumerate(zip(sample.context_speakers, sample.context, strict=True)):
            if (in_dialogue := fixes.get((sample.dialogue, speaker, text))) and in_dialogue.transcript:
                context[turn] = in_dialogue.transcript
        cuts = []
        for turn, cut in enumerate(sample.context_cuts, len(context) - len(sample.context_cuts)):
            earlier = None if sample.shared_clip else fixes.get(_place(cut))
            if earlier and earlier.transcript:
                context[turn] = earlier.transcript
            cuts.append(Cut(cut.clip, list(earlier.span)) if earlier and earlier.span else cut)
        fix = outcomes[sample.id]
        fixed = replace(sample, utterance=fix.transcript or sample.utterance, context=context)
        fixed.clip_span = list(fix.span) if fix.span else sample.clip_span
        fixed.context_cuts = cuts
        yield fixed


def _row(sample: Sample, result: Outcome, collection: Collection, clip_folder: Path) -> dict[str, object]:
    def path(clip: str | None) -> str:
        return (clip_folder / clip).as_posix() if clip else ""

    def cell(label: object) -> object:
        if label is None:
            return ""
        return json.dumps(label, ensure_ascii=False) if isinstance(label, list) else label

    cuts = sample.context_cuts
    spans = [cut.span for cut in cuts if cut.span]
    start, end = sample.clip_span or ("", "")
    roles = {
        "id": sample.id,
        "text": sample.utterance,
        collection.origin.task: cell(result.label),
        "label_source": result.source,
        "speaker": sample.speaker,
        "show": sample.show,
        "context": _listed([*sample.context]),
        "context_speakers": _listed([*sample.context_speakers]),
        "clip": path(sample.clip),
        "start": start,
        "end": end,
        "context_clip": path(cuts[0].clip) if len(cuts) == 1 else _listed([path(cut.clip) for cut in cuts]),
        "context_start": _listed([first for first, _ in spans]),
        "context_end": _listed([last for _, last in spans]),
        "dialogue": sample.dialogue or "",
        "fold": "" if sample.fold is None else sample.fold,
        "split": sample.split if collection.corpus.protocol == "fixed" else "",
        "valence": "" if sample.valence is None else round(4 * sample.valence + 5, 6),
        # With this column, the reader takes off the apostrophe that guards a formula.
        TEXT_SOURCE: "fixed" if result.transcript else sample.other_columns.get(TEXT_SOURCE, "given"),
    }
    others: dict[str, object] = {task: cell(label) for task, label in sample.labels.items()}
    for name, value in sample.other_columns.items():
        looks_like_a_role = name in ROLE_NAMES or name.endswith(ROLE_ENDINGS)
        others.setdefault(f"{name}_kept" if looks_like_a_role else name, value)
    return roles | {name: value for name, value in others.items() if name not in roles}


def _withheld_test_part(collection: Collection, outcomes: dict[str, Outcome]) -> set[str]:
    """Returns the ids of a test part that came without labels, unless every one is now labelled or left out.

    Its few first labels would otherwise become the whole test part.
    """
    task = collection.origin.task
    samples = collection.samples.values()
    test = {sample.id for sample in samples if sample.split == "test"}
    given = {sample.id for sample in samples if task in sample.labels}
    labelled = {id_ for id_, result in outcomes.items() if result.label is not None}
    is_unfinished = any(outcomes[id_].source != "settled" for id_ in test - labelled)
    came_withheld = bool(given) and not given & test
    return test if labelled and ((came_withheld and is_unfinished) or not labelled & test) else set()


def merged_table(collection: Collection) -> MergedTable:
    task = collection.origin.task
    by_line = collection.opinions().by_line
    samples = list(collection.samples.values())
    outcomes = {sample.id: outcome(sample, task, by_line.get(sample.id, [])) for sample in samples}
    raw = collection.workspace.raw
    folder = Path(os.path.normpath(collection.folder))
    clip_folder = Path("..", folder.relative_to(raw)) if folder.is_relative_to(raw) else folder
    withheld = _withheld_test_part(collection, outcomes)
    held_back = sum(outcomes[id_].label is not None for id_ in withheld)
    outcomes |= {id_: replace(outcomes[id_], label=None, source="dataset") for id_ in withheld}
    labelled = [sample for sample in samples if outcomes[sample.id].label is not None]
    kept_ids = withheld | {sample.id for sample in labelled}
    kept = [sample for sample in _fixed(samples, outcomes) if sample.id in kept_ids]
    rows = [_row(sample, outcomes[sample.id], collection, clip_folder) for sample in kept]
    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(row.get(name, "") != "" for row in rows)]
    text = csv_text([header, *([row.get(name, "") for name in header] for row in rows)])
    pairs = [(sample.labels.get(task), outcomes[sample.id]) for sample in labelled]
    return MergedTable(
        name=f"{collection.origin.name}-merged-{digest(task, text)[:8]}",
        text=text,
        lines=len(kept),
        new_labels=sum(given is None for given, _ in pairs),
        changed_labels=sum(given not in (None, result.label) for given, result in pairs),
        fixed_lines=sum(bool(result.transcript or result.span) for _, result in pairs),
        left_out=len(samples) - len(kept),
        is_test_withheld=bool(withheld),
        held_back=held_back,
    )


def _description(collection: Collection, table: MergedTable) -> Description:
    return Description(
        task=collection.origin.task,
        format="table",
        multi_label=True if collection.scheme.kind == "several" else "auto",
        test_labels="hidden" if table.is_test_withheld else "auto",
        valence_scale=[1, 9] if any(sample.valence is not None for sample in collection.samples.values()) else None,
        keep_text=collection.corpus.reading.keep_text,
    )


def write_merged(collection: Collection, table: MergedTable) -> None:
    if not table.lines:
        raise DeadpanError("no line has a label yet. Give some under Label.")
    if collection.corpus.released:
        raise DeadpanError(
            f"{collection.origin.path} holds released features, which a table cannot carry. Label a copy with clips."
        )
    remember(collection.workspace, collection.origin)
    target = collection.workspace.raw / table.name
    content = table.text.encode("utf-8-sig")
    if target.exists():
        if not (target / TABLE).is_file() or (target / TABLE).read_bytes() != content:
            raise DeadpanError(f"raw/{table.name} exists, and has been edited. Rename that folder, and merge again.")
        if not (target / DESCRIPTION).exists():  # release 0.4 wrote none
            write_description(target, _description(collection, table))
        return
    with temporary_folder(target) as folder:
        write_bytes(folder / TABLE, content)
        if collection.corpus.synthetic:
            write_text(folder / SYNTHETIC_MARKER, f"Merged from {collection.origin.path}, which is synthetic.\n")
        write_description(folder, _description(collection, table))
        read_dataset(folder, task=collection.origin.task)
        folder.rename(target)


def _replace(section: CommentedMap, name: str, value: object) -> None:
    """Sets a param that has another value. One that `params.yaml` leaves at its default is not added."""
    old = section.get(name, value)
    if old != value and isinstance(old, list):
        section.ca.items.pop(name, None)  # ruamel writes invalid YAML for an emptied list that keeps its comment
    if old != value:
        section[name] = value


def train_on(collection: Collection, table: MergedTable) -> None:
    """Points `params.yaml` at the merged table, and resets the params that described the dataset's own files."""
    path = collection.workspace.home / "params.yaml"
    yaml = YAML()
    yaml.width = 4096
    params = yaml.load(path.read_bytes())
    if not params.get("data"):
        params["data"] = CommentedMap()
    data = params["data"]
    settings = ReadingParams().model_dump(exclude={"columns", "on_missing_label"}) | {"format": "auto"}
    is_another_dataset = collection.origin.name != Origins(collection.workspace, Params.load(path)).find("").name
    if is_another_dataset:
        settings |= dict.fromkeys(["folds_from", "text_features", "audio_features", "video_features"])
    if is_another_dataset or data.get("valence") != "none":
        settings["valence"] = "own"  # the table has the valence that the dataset had or borrowed
    for name in ("also_train", "leave_out"):
        settings[name] = [other for other in data.get(name) or () if base_name(other) != collection.origin.name]
    for name, value in settings.items():
        _replace(data, name, value)
    for role in data.get("columns") or ():
        _replace(data["columns"], role, None)
    data.update(name=table.name, task=collection.origin.task)
    out = io.BytesIO()
    yaml.dump(params, out)
    write_bytes(path, out.getvalue())
