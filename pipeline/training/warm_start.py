"""`train.init_from`: starting from another run's weights, which must not have learned from a held-out sample."""

from pathlib import Path

from pipeline.messages.errors import DeadpanError
from pipeline.schema.checkpoint import EncoderInfo, FeatureInfo, StartingPoint
from pipeline.schema.dataset import Fold
from pipeline.splits.seen import marks
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import read_json, write_json
from pipeline.storage.results import read_run

LEARNED_FROM = "learned_from.json"  # in a model's run: the marks of what its first checkpoint learned from


def first_checkpoint(init_from: str, model: str, root: Path) -> Path | None:
    folder = root / Path(init_from).expanduser() / model
    if not (folder / "run.json").exists():
        return None
    return folder / f"{read_run(folder).folds[0]}.safetensors"


def _inherited(init_from: str | None, model: str, root: Path) -> set[str]:
    checkpoint = first_checkpoint(init_from, model, root) if init_from else None
    return set(read_json(checkpoint.with_name(LEARNED_FROM))["marks"]) if checkpoint else set()


def write_learned_from(folder: Path, first: Fold, init_from: str | None, model: str, root: Path) -> None:
    learned = {mark for sample in [*first.train, *first.valid] for mark in marks(sample, with_context=True)}
    write_json(folder / LEARNED_FROM, {"marks": sorted(learned | _inherited(init_from, model, root))})


def _same_features(ours: EncoderInfo, theirs: EncoderInfo) -> bool:
    return ours.revision == theirs.revision and ours.layers == theirs.layers


def checked_start(init_from: str, model: str, features: FeatureInfo, folds: list[Fold], root: Path) -> StartingPoint:
    """What a checkpoint says of the one that it started from."""
    checkpoint = first_checkpoint(init_from, model, root)
    if not checkpoint or not checkpoint.with_name(LEARNED_FROM).exists():
        raise DeadpanError(
            f"train.init_from is {init_from}, and {root / init_from / model} has no run.json and {LEARNED_FROM}. "
            f"Train {model} with this release, and copy runs/ there."
        )
    theirs = read_run(checkpoint.parent).features
    for param in sorted(theirs.encoders.keys() & features.encoders.keys()):
        if not _same_features(features.encoders[param], theirs.encoders[param]):
            raise DeadpanError(
                f"{checkpoint} was trained on other weights or layers of {param} "
                f"({theirs.encoders[param].name}), so it cannot read these features. Use the same in both runs."
            )
    known = _inherited(init_from, model, root)
    held_out = {sample.id: sample for fold in folds for sample in [*fold.test, *fold.valid]}
    if seen := [id_ for id_, sample in held_out.items() if marks(sample, with_context=False) & known]:
        raise DeadpanError(
            f"{checkpoint} has learned from {len(seen)} samples that are held out here, like {seen[0]}. "
            f"Train it again with data.leave_out=[{features.dataset.name}]."
        )
    return StartingPoint(dataset=theirs.dataset.name, task=theirs.dataset.task, sha256=file_sha256(checkpoint))
