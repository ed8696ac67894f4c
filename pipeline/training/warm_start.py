"""`train.init_from`: starting from another run's weights, which must not have learned from what is held out."""

from pathlib import Path

from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.checkpoint import FeatureInfo, LearnedFrom, StartingPoint, TrainingMarks
from pipeline.schema.dataset import Fold, SplitDescription
from pipeline.splits.seen import already_seen, held_out_names, marks_of_names, training_marks
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import as_record, read_json, write_json
from pipeline.storage.results import read_run

LEARNED_FROM = "learned_from.json"  # in a model's run
NAMES_SHOWN = 40


def first_checkpoint(init_from: str, model: str, root: Path) -> Path | None:
    folder = root / Path(init_from).expanduser() / model
    if not (folder / "run.json").exists():
        return None
    return folder / f"{read_run(folder).folds[0]}.safetensors"


def read_learned_from(run: Path) -> LearnedFrom:
    """Reads what the first checkpoint in a model's folder has learned from, its own pre-training included."""
    stored = read_json(run / LEARNED_FROM)
    own = stored | {"lines": stored.get("marks")}
    return as_record(LearnedFrom, stored | {"runs": [own, *stored.get("earlier", [])]}, run / LEARNED_FROM)


def write_learned_from(folder: Path, first: Fold, init_from: str | None, model: str, root: Path) -> None:
    """Stores the marks of the first fold's samples, speakers and shows, with those of the run that it started from."""
    samples = [*first.train, *first.valid]
    start = first_checkpoint(init_from, model, root) if init_from else None
    before = read_learned_from(start.parent) if start else LearnedFrom(runs=[], names=[], all_named=True)
    names = marks_of_names({sample.speaker for sample in samples}, {sample.show for sample in samples})
    own = training_marks(samples)
    content = {
        "marks": own.lines,
        **own.model_dump(exclude={"lines"}),
        "earlier": [marks.model_dump() for marks in before.runs],
        "names": None if before.names is None else sorted({*names, *before.names}),
        "all_named": before.all_named and all(sample.speaker and sample.show for sample in samples),
    }
    write_json(folder / LEARNED_FROM, content)


def _require_same_encoders(checkpoint: Path, theirs: FeatureInfo, ours: FeatureInfo) -> None:
    for param in sorted(theirs.encoders.keys() & ours.encoders.keys()):
        before = theirs.encoders[param]
        now = ours.encoders[param]
        if before.revision != now.revision or before.layers != now.layers:
            raise DeadpanError(
                f"{checkpoint} was trained on other weights or layers of {param} ({before.name}), so it cannot read "
                "these features. Use the same in both runs."
            )


def _require_new_names(checkpoint: Path, learned: LearnedFrom, folds: list[Fold], split: SplitDescription) -> None:
    """Refuses a checkpoint that has learned from a speaker or a show that the split tests as a new one."""
    held_out = {mark: name for fold in folds for mark, name in held_out_names(fold, split.speakers_held_out).items()}
    if not held_out:
        return
    if learned.names is None:
        raise DeadpanError(
            f"{checkpoint.with_name(LEARNED_FROM)} does not say which speakers and shows were learned from, and this "
            f"split holds some out ({split.protocol}). Train that run again with this release."
        )
    if known := sorted({held_out[mark] for mark in held_out.keys() & learned.names}):
        listed = ",".join(known[:NAMES_SHOWN]) + (",..." if len(known) > NAMES_SHOWN else "")
        raise DeadpanError(
            f"{checkpoint} has learned from speakers or shows that this split holds out ({split.protocol}), so they "
            f"would not be new to it. Train it again with data.leave_out_speakers=[{listed}], or on other data, or "
            "use a split that holds no speakers out."
        )
    if not learned.all_named:
        warn(
            f"some samples that {checkpoint} learned from name no speaker or no show. Make sure that they are not "
            f"from those that this split holds out ({split.protocol})."
        )


def _require_new_samples(checkpoint: Path, learned: list[TrainingMarks], folds: list[Fold], dataset: str) -> None:
    held_out = {sample.id: sample for fold in folds for sample in [*fold.test, *fold.valid]}
    if seen := already_seen(held_out.values(), marks=learned):
        raise DeadpanError(
            f"{checkpoint} has learned from {len(seen)} samples that are held out in this run, like "
            f"{next(iter(seen))}. Train it again with data.leave_out=[{dataset}]."
        )


def checked_start(
    init_from: str, model: str, features: FeatureInfo, folds: list[Fold], split: SplitDescription, root: Path
) -> StartingPoint:
    """Describes the checkpoint that `train.init_from` names, or refuses it if it cannot give a fair test."""
    checkpoint = first_checkpoint(init_from, model, root)
    if not checkpoint or not checkpoint.with_name(LEARNED_FROM).exists():
        raise DeadpanError(
            f"train.init_from is {init_from}, and {root / init_from / model} has no run.json and {LEARNED_FROM}. "
            f"Train {model} with this release, and copy runs/ there."
        )
    theirs = read_run(checkpoint.parent).features
    learned = read_learned_from(checkpoint.parent)
    _require_same_encoders(checkpoint, theirs, features)
    _require_new_names(checkpoint, learned, folds, split)
    _require_new_samples(checkpoint, learned.runs, folds, features.dataset.name)
    return StartingPoint(dataset=theirs.dataset.name, task=theirs.dataset.task, sha256=file_sha256(checkpoint))
