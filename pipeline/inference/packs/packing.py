"""Writing a project's trained models as a folder that stands alone."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

import pipeline
from pipeline.config.params import Params, flatten, with_defaults
from pipeline.encoders.weights import OPEN_CLIP_CONFIG, Weights
from pipeline.encoders.weights.families import ROLES, family_of
from pipeline.encoders.weights.resolving import PREFIX, fetch_again, local_revision
from pipeline.extraction.language_fit import CARD, stated_languages
from pipeline.inference.model_code import source_files
from pipeline.inference.new_features import require_same_extraction
from pipeline.inference.packs import CODE_FOLDER, INFO_FILE
from pipeline.inference.packs.model_card import model_card
from pipeline.inference.packs.usage import usage
from pipeline.inference.predictor import Predictor
from pipeline.inference.trained_runs import require_trained_on_stored_features
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import require_finished
from pipeline.reports.report_files import read_report
from pipeline.schema.checkpoint import CheckpointInfo, ExtractionCode, FeatureInfo, ModelInfo, PackInfo, RunInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import EncoderInfo
from pipeline.schema.report_data import ReportData
from pipeline.schema.sample import Label, Sample
from pipeline.splits.seen import training_marks
from pipeline.storage.file_hashes import file_sha256
from pipeline.storage.files import new_folder, write_json, write_text
from pipeline.storage.folds import read_folds
from pipeline.storage.results import read_checkpoint, write_checkpoint
from pipeline.storage.tensors import Arrays
from pipeline.training.network import signature
from pipeline.training.refit import refit, refit_samples

Info = TypeVar("Info", bound=ModelInfo)
Checkpoint = tuple[Arrays, CheckpointInfo]

REFIT = "refit"  # the stem of a refitted model's one checkpoint
# The files to copy from an encoder's folder, which may also hold its author's notes, data and optimizer states.
MODEL_FILES = (
    *("model*.safetensors", "pytorch_model*.bin", "*.index.json", "*config.json"),
    *("tokenizer*", "*vocab*", "merges.txt", "*tokens*.json", "normalizer.json", "dict.txt"),
    *("*.model", "*.codes", "*.spm", "*.tiktoken"),
)
PATH_KEYS = ("_name_or_path", "name_or_path", "tokenizer_file", "special_tokens_map_file", "vocab_file", "merges_file")


def last_part(path: str) -> str:
    return Path(path).name


def _copy_without_paths(source: Path, target: Path) -> None:
    """Copies an encoder's file, less the paths that `transformers` notes in a config."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.name.endswith("config.json"):
        config = {key: value for key, value in json.loads(source.read_bytes()).items() if key not in PATH_KEYS}
        target.write_text(json.dumps(config, indent=2))
    else:
        shutil.copyfile(source, target)


def _copy_encoder(weights: Weights, root: Path, target: Path) -> Path:
    """Copies an encoder into `target`, and returns what a param must name: that folder, or the file in it."""
    if weights.path.is_file():
        files = [weights.path, *weights.path.parent.glob(OPEN_CLIP_CONFIG)]
    else:
        files = sorted({file for pattern in MODEL_FILES for file in weights.path.glob(pattern) if file.is_file()})
    for file in files:
        _copy_without_paths(file, target / file.name)
    if languages := stated_languages(weights.name, root):  # all that is read of its card
        (target / CARD).write_text(f"---\nlanguage: {json.dumps(sorted(languages))}\n---\n")
    return target / weights.path.name if weights.path.is_file() else target


def _with_copies(encoders: dict[str, EncoderInfo], root: Path, pack: Path) -> dict[str, EncoderInfo]:
    """Copies each encoder that is named by a local path into the pack, once, and returns their descriptions there."""
    copies: dict[str, Path] = {}
    portable = {}
    for param, encoder in encoders.items():
        changes = {"stands_in_for": encoder.stands_in_for and last_part(encoder.stands_in_for)}
        if encoder.revision.startswith(PREFIX):
            if encoder.revision not in copies:
                copies[encoder.revision] = _copy_encoder(fetch_again(encoder, root), root, pack / "encoders" / param)
            copy = copies[encoder.revision]
            changes |= {"name": copy.relative_to(pack).as_posix(), "revision": local_revision(copy, pack)}
        portable[param] = encoder.model_copy(update=changes)
    return portable


def _portable_dataset(dataset: Dataset) -> Dataset:
    """Returns the description without its notes, which quote samples, and with bare names for its folders."""
    return replace(
        dataset,
        name=last_part(dataset.name),
        valence=last_part(dataset.valence),
        folds_from=dataset.folds_from and last_part(dataset.folds_from),
        also_train=list(map(last_part, dataset.also_train)),
        leave_out=list(map(last_part, dataset.leave_out)),
        bad_clips=[],
        notes=[],
    )


def portable_features(features: FeatureInfo, root: Path, pack: Path) -> FeatureInfo:
    """Describes the features without local paths. The param of an encoder that is not used gets its default."""
    encoders = _with_copies(features.encoders, root, pack)
    defaults = with_defaults({})
    names = {}
    for param in ROLES:
        section, _, key = param.partition(".")
        names[param] = encoders[param].name if param in encoders else defaults[section][key]
    params = Params(features.params).overridden(names).values
    dataset = _portable_dataset(features.dataset)
    return FeatureInfo(
        dataset=dataset,
        params=params,
        encoders=encoders,
        fingerprint=features.fingerprint,
        extraction=features.extraction,
    )


def portable(info: Info, features: FeatureInfo) -> Info:
    """Returns a model's description with the `portable_features`, and without the path that it started from."""
    start = info.started_from
    return info.model_copy(
        update={
            "features": features,
            "train": info.train | {"init_from": None},
            "started_from": start and start.model_copy(update={"dataset": last_part(start.dataset)}),
        }
    )


def _is_about(report: ReportData, run: RunInfo) -> bool:
    settings = flatten({run.model: run.config})
    return (
        run.model in report.models
        and report.dataset.fingerprint == run.features.dataset.fingerprint
        and report.dataset.task == run.features.dataset.task
        and report.seeds == sorted(run.seeds)
        and all(report.params.get(name, value) == value for name, value in settings.items())
    )


def _current_report(predictor: Predictor) -> ReportData:
    """Reads the project's report, and refuses it unless its scores are those of these very checkpoints."""
    workspace = predictor.workspace
    require_finished(workspace.home)
    path = workspace.reports / "details.json"
    report = read_report(path)
    for name, ensemble in predictor.ensembles.items():
        if not _is_about(report, ensemble.info):
            raise DeadpanError(
                f"{path} is not about the {name} in runs/, so the card would have wrong scores. "
                f"List {name} under `models` in params.yaml, and run `dvc repro`."
            )
    return report


def _learned_from(predictor: Predictor, refitted: bool) -> list[Sample]:
    if refitted:
        return refit_samples(predictor.workspace)
    folds, _, _ = read_folds(predictor.workspace.features)
    return list({sample.id: sample for fold in folds for sample in [*fold.train, *fold.valid]}.values())


def _label_counts(samples: list[Sample], dataset: Dataset) -> list[tuple[Label | list[str], int]]:
    labels = [sample.labels[dataset.task] for sample in samples]
    if not dataset.classes:
        return [(value, 1) for value in np.percentile(np.array(labels), range(101)).tolist()]
    counts = Counter(map(repr, labels))
    distinct = {repr(label): label for label in labels}
    return [(distinct[key], counts[key]) for key in sorted(counts)]


def _extraction_code(features: FeatureInfo, root: Path) -> ExtractionCode:
    families = {family_of(fetch_again(encoder, root), param) for param, encoder in features.encoders.items()}
    return ExtractionCode(families=sorted(families))


def _fold_checkpoints(predictor: Predictor, model: str) -> dict[str, Checkpoint]:
    """Reads a model's checkpoints, and signs any that has no signature, since its test outputs are not packed."""
    ensemble = predictor.ensembles[model]
    checkpoints = {}
    for path, network in zip(ensemble.paths, ensemble.networks, strict=True):
        weights, info = read_checkpoint(path)
        changes = {"held_out": [], "signature": info.signature or signature(network, info)}
        checkpoints[path.stem] = weights, info.model_copy(update=changes)
    return checkpoints


def _write_model(folder: Path, predictor: Predictor, model: str, features: FeatureInfo, refitted: bool) -> RunInfo:
    ensemble = predictor.ensembles[model]
    run = portable(ensemble.info, features)
    with ensemble.code.imported():
        if refitted:
            weights, info = refit(ensemble.checkpoints, predictor.workspace)
            checkpoints = {REFIT: (weights, info)}
            changes = {"config": info.config, "dims": info.dims, "train": portable(info, features).train}
            run = run.model_copy(update=changes | {"seeds": [info.seed], "folds": [REFIT], "by_fold": []})
        else:
            checkpoints = _fold_checkpoints(predictor, model)
    for stem, (weights, info) in checkpoints.items():
        write_checkpoint(folder / "runs" / model / f"{stem}.safetensors", weights, portable(info, features))
    write_json(folder / "runs" / model / "run.json", run.model_dump())
    for name, source in source_files(model, ensemble.code).items():
        (folder / CODE_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / CODE_FOLDER / name)
    return run


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _require_no_paths(folder: Path, project: Path) -> None:
    """Refuses a pack whose settings or code name the project's folder or the home folder."""
    private = [f"{path}/".encode() for path in (project, Path.home()) if len(path.parts) > 1]
    for file in [*folder.glob("runs/*/run.json"), *folder.glob(f"{CODE_FOLDER}/**/*.py")]:
        content = file.read_bytes()
        if found := next((path for path in private if path in content), None):
            raise DeadpanError(
                f"{file.relative_to(folder)} would name {found.decode()}, which other machines lack. Keep the model's "
                "files in its folder under models/, find them by `Path(__file__)`, and run `dvc repro`."
            )


def write_pack(target: Path, project: Path, models: Sequence[str] | None, refitted: bool) -> PackInfo:
    target = target.expanduser().resolve()
    if target.is_file() or (target.exists() and any(target.iterdir())):
        raise DeadpanError(f"{target} exists, and is not an empty folder. Remove it, or give another name.")
    predictor = Predictor(project, models, device="cpu")
    if predictor.pack:
        raise DeadpanError(f"{project.absolute()} is a pack already. Run this in the project that trained it.")
    predictor.require_encoders()
    workspace = predictor.workspace
    require_trained_on_stored_features(workspace, predictor.ensembles)
    report = _current_report(predictor)
    require_same_extraction(predictor.features, predictor.runtime, workspace)
    extraction = _extraction_code(predictor.features, workspace.root)
    samples = _learned_from(predictor, refitted)
    with new_folder(target) as folder:
        features = portable_features(predictor.features, workspace.root, folder)
        runs = [_write_model(folder, predictor, model, features, refitted) for model in predictor.ensembles]
        _require_no_paths(folder, workspace.home)
        files = _files_in(folder)
        checkpoints = [name for name in files if name.startswith("runs/") and name.endswith(".safetensors")]
        info = PackInfo(
            release=pipeline.__version__,
            models=list(predictor.ensembles),
            refitted=refitted,
            samples=len(samples),
            labels=_label_counts(samples, predictor.dataset),
            trained_on=training_marks(samples),
            pre_trained_on=predictor.pre_training_marks(),
            extraction=extraction,
            files=[name for name in files if name not in checkpoints],
            checkpoints={name: file_sha256(folder / name) for name in checkpoints},
        )
        write_json(folder / INFO_FILE, info.model_dump())
        write_text(folder / "README.md", model_card(info, runs, report, usage(folder, info, features)))
        Predictor.from_pretrained(folder, device="cpu", trust_remote_code=True)  # it must load from its own files
    return info
