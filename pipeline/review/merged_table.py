"""The merged table: a new folder of `raw/`, named after its content, so that no file there is ever changed."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ruamel.yaml import YAML

from pipeline.config.params import Params
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.own_table.roles import ENDINGS, ROLES, TEXT_SOURCE, names_for
from pipeline.datasets.read_options import Reading
from pipeline.datasets.source import SYNTHETIC_MARKER
from pipeline.messages.errors import DeadpanError
from pipeline.review.collection import Collection
from pipeline.review.consensus import Outcome, outcome
from pipeline.review.origin import Origins, origin_file
from pipeline.schema.sample import Cut, Sample
from pipeline.storage.files import csv_text, digest, temporary_folder, write_bytes, write_json, write_text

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


def _listed(pieces: list[object]) -> str:
    return json.dumps(pieces, ensure_ascii=False) if any(piece not in ("", None) for piece in pieces) else ""


def _place(cut: Cut) -> tuple[object, ...]:
    return (cut.clip, *(cut.span or ()))


def _fixed(samples: list[Sample], outcomes: dict[str, Outcome]) -> Iterator[Sample]:
    """A fix also reaches the contexts in which its line is a turn, found by its clip or within its dialogue."""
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


def merged_table(collection: Collection) -> MergedTable:
    task = collection.origin.task
    by_line = collection.opinions().by_line
    samples = list(collection.samples.values())
    outcomes = {sample.id: outcome(sample, task, by_line.get(sample.id, [])) for sample in samples}
    raw = collection.workspace.raw
    folder = Path(os.path.normpath(collection.folder))
    clip_folder = Path("..", folder.relative_to(raw)) if folder.is_relative_to(raw) else folder
    labelled = [sample for sample in samples if outcomes[sample.id].label is not None]
    kept_ids = {sample.id for sample in labelled}
    if labelled and not any(sample.split == "test" for sample in labelled):  # a test part whose labels are withheld
        kept_ids |= {sample.id for sample in samples if sample.split == "test"}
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
    )


def _reading(collection: Collection) -> Reading:
    return Reading(multi_label=True if collection.scheme.kind == "several" else "auto")


def write_merged(collection: Collection, table: MergedTable) -> None:
    if not table.lines:
        raise DeadpanError("no line has a label yet. Give some under Label.")
    if collection.corpus.released:
        raise DeadpanError(
            f"{collection.origin.path} holds released features, which a table cannot carry. Label a copy with clips."
        )
    write_json(origin_file(collection.workspace, collection.origin.name), {"origin": collection.origin.model_dump()})
    target = collection.workspace.raw / table.name
    content = table.text.encode("utf-8-sig")
    if target.exists():
        if not (target / TABLE).is_file() or (target / TABLE).read_bytes() != content:
            raise DeadpanError(f"raw/{table.name} exists, and has been edited. Rename that folder, and merge again.")
        return
    with temporary_folder(target) as folder:
        write_bytes(folder / TABLE, content)
        if collection.corpus.synthetic:
            write_text(folder / SYNTHETIC_MARKER, f"Merged from {collection.origin.path}, which is synthetic.\n")
        read_dataset(folder, "table", collection.origin.task, "own", _reading(collection))
        folder.rename(target)


def train_on(collection: Collection, table: MergedTable) -> None:
    """Point `params.yaml` at the merged table. Its comments and its other values stay."""
    path = collection.workspace.home / "params.yaml"
    yaml = YAML()
    yaml.width = 4096
    params = yaml.load(path.read_bytes())
    data = params["data"]
    reading = _reading(collection)
    settings = reading.model_dump(exclude={"columns", "on_missing_label"})
    settings |= {"name": table.name, "format": "auto", "task": collection.origin.task}
    if collection.origin.name != Origins(collection.workspace, Params.load(path)).find("").name:
        settings["folds_from"] = None
    for name, value in settings.items():
        if data.get(name, value) != value:
            data[name] = value
    for role in data.get("columns") or ():
        data["columns"][role] = None
    out = io.BytesIO()
    yaml.dump(params, out)
    write_bytes(path, out.getvalue())
