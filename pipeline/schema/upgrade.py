"""What earlier releases stored, in today's shape. No other module knows of older files.

A setting that a stored file lacks did not exist yet, and gets the value that gives the behaviour of that time.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from pipeline.schema import Json

Weights = dict[str, np.ndarray]

EXTRACTION_BEFORE: dict[str, Json] = {
    "text": {
        "second_encoder": None,
        "second_layers": "auto",
        "third_encoder": None,
        "third_layers": "auto",
        "decoder_prompt": None,
    },
    "audio": {
        "aligner": None,
        "second_encoder": None,
        "second_layers": "auto",
        "pad_whisper": True,
        "absolute_levels": True,
    },
    "vision": {
        "people": None,
        "find_speaker": False,
        "crop": "centre",
        "second_encoder": None,
        "less_track_mean": False,
    },
}
# The settings of an extractor that the cache keys of earlier releases lack.
SETTINGS_ADDED = ("absolute_levels", "every_frame", "decoder_prompt")
# Release 0.1 kept no provenance in the cache. Its keys follow from the params,
# and from the hash of an extractor with its family.
CODE_OF_RELEASE_0_1 = (
    "2b2e7f8cea7d3e1b7542e289815140b8",  # ctc_pass, wav2vec2
    "7f3b82ee7f9cc8952341c73ebf06647b",  # ctc_pass, transformers_speech
    "a1899ca7e9c95f803802b671903fff52",  # frame_features, wav2vec2
    "1cfac85ef45230de237d59f52435a558",  # frame_features, transformers_speech
    "01163376cb602fcf141a40a904515e84",  # frame_features, whisper
    "d7b954c265be2b4d22093686103afc56",  # frame_features, prosody
    "0868016f9e9e4d5271b904e013ce8f21",  # boxes, yolo
    "fe4defe054f866904212b9aaa1f04443",  # boxes, detr
    "debd4144396bbe7f7cebb54da9e5a8d8",  # boxes, transformers_people
    "de42feb22e80d9413229aab75f0cc131",  # speaking, yolo
    "eb16a2aed6a9e98e78115e188ae5dffe",  # speaking, detr
    "02db9301514d3435d82bb25f8f5bd803",  # speaking, transformers_people
    "48a517f4b09379186e68e9c625eb1d13",  # crops, clip
    "1ef46f2bdf07f2439563c8c8ae125b11",  # crops, dinov2
    "cc429e3ae252a2a5f2a20782de894833",  # crops, transformers_image
)
TRAIN_BEFORE: Json = {
    "min_batches": 1,
    "warmup_share": 0,
    "modality_dropout": 0,
    "keep_text": False,
    "context_dropout": 0,
    "impute_text": False,
    "correct_missing": False,
    "balance": [],
    "init_from": None,
    "text_layers": 0,
    "audio_layers": 0,
    "lora_rank": 0,
    "encoder_lr": 2e-5,
}
CONFIG_BEFORE: dict[str, Json] = {
    "cuci": {"pooling": "max", "pool_over": "dialogue", "line_first": False, "warmup_epochs": 0},
    "pcmnet": {"zero_biases": False, "centre_contrast": False},
}
SPLIT_BEFORE: Json = {
    "speakers_held_out": False,
    "notes": [],
    "supplied": False,
    "shared": [],
    "unused": [],
    "groups": [],
    "joined": [],
    "shows": [],
}
# A pattern in the name of a stored weight, and what takes its place.
TRANSFORMER_RENAMES = {
    r"^model\.convolutions\.": "model.embed.projections.",
    r"^model\.roles\.": "model.embed.roles.",
    r"^model\.decouple\.own\.": "model.decouple.specific.",
    r"^model\.own_": "model.specific_",
    r"(_summaries\.\w+|decouple\.common|decouple\.specific\.\w+)\.attend\.": r"\1.",
}


def _without(config: Json, *names: str) -> Json:
    return {name: value for name, value in config.items() if name not in names}


def _with_roles(weights: Weights, name: str, width: int) -> Weights:
    """Adds role embeddings of zero, which is what a network without them computes."""
    return {name: np.zeros((2, width), np.float32)} | weights


def _migrate_subnetworks(config: Json, weights: Weights) -> tuple[Json, Weights]:
    text = "model.subnetworks.nets.text"
    if (lstm := weights.get(f"{text}.lstm.weight_ih_l0")) is not None:
        weights = _with_roles(weights, f"{text}.roles.weight", lstm.shape[1])
    return _without(config, "roles"), weights


def _migrate_misa(config: Json, weights: Weights) -> tuple[Json, Weights]:
    if "old_fusion" in config:
        return config, weights
    modalities = sum(bool(re.fullmatch(r"model\.private\.\d+\.bias", name)) for name in weights)
    migrated: Weights = {}
    for name, array in weights.items():
        if name in ("model.decoder.weight", "model.decoder.bias"):  # one decoder for all modalities
            migrated |= {name.replace("decoder", f"decoders.{number}"): array for number in range(modalities)}
        else:
            migrated[name.replace("decoder.decoders", "decoders")] = array
        if name.endswith(".lstm.ahead.weight_ih_l0"):
            migrated = _with_roles(migrated, name.replace("lstm.ahead.weight_ih_l0", "roles.weight"), array.shape[1])
    layout = {
        "old_text_mean": not config.get("roles"),
        "old_fusion": not config.get("ffn_width"),
        "ffn_width": config.get("ffn_width") or 1,
    }
    return _without(config, "roles", "own_decoders") | layout, migrated


def _migrate_transformer(config: Json, weights: Weights, **settings: int) -> tuple[Json, Weights]:
    """Renames a transformer's weights. None can undo a causal mask or another activation, so `old_layout` does."""
    if "old_layout" in config:
        return config, weights
    migrated = {}
    for name, array in weights.items():
        for pattern, replacement in TRANSFORMER_RENAMES.items():
            name = re.sub(pattern, replacement, name)
        is_linear_projection = ".embed.projections." in name and array.ndim == 2
        migrated[name] = array[..., None] if is_linear_projection else array
    return settings | config | {"old_layout": True}, migrated


def _migrate_mult(config: Json, weights: Weights) -> tuple[Json, Weights]:
    config, weights = _migrate_transformer(config, weights, nonverbal_kernel=3, min_self_layers=1)
    if weights:
        weights = _with_roles(weights, "model.embed.roles.weight", config["width"])
    if config.get("scale_inputs"):
        scale = np.float32(config["width"] ** 0.5)
        weights = weights | {name: scale * array for name, array in weights.items() if name.startswith("model.embed.")}
    return _without(config, "roles", "scale_inputs"), weights


# By model: from a stored config and its weights to today's. A run's description is passed with no weights.
MIGRATIONS: dict[str, Callable[[Json, Weights], tuple[Json, Weights]]] = {
    "tfn": _migrate_subnetworks,
    "lmf": _migrate_subnetworks,
    "misa": _migrate_misa,
    "mult": _migrate_mult,
    "hkt": _migrate_transformer,
    "ps2ri": _migrate_transformer,
    "dmd": partial(_migrate_transformer, kernel=1, min_self_layers=1),
    "dlf": partial(_migrate_transformer, kernel=1, min_self_layers=1),
    "mfmb": partial(_migrate_transformer, min_self_layers=1),
}


def upgrade_features(stored: Json) -> Json:
    """Upgrades the description of a store of aligned features."""
    params = {name: EXTRACTION_BEFORE.get(name, {}) | section for name, section in stored["params"].items()}
    return stored | {"params": params}


def upgrade_split(stored: Json, fingerprint: str) -> Json:
    """Upgrades a split. One that names no dataset is of the one beside it, which has this fingerprint."""
    return SPLIT_BEFORE | {"of": fingerprint} | stored


def _unscaled_target() -> Weights:
    """Returns the scale of a regression that has learned the labels as they are."""
    return {"target.midpoint": np.zeros((), np.float32), "target.spread": np.ones((), np.float32)}


def upgrade_checkpoint(stored: Json, weights: Weights) -> tuple[Json, Weights]:
    model = stored["model"]
    config = CONFIG_BEFORE.get(model, {}) | stored["config"]
    if model in MIGRATIONS:
        config, weights = MIGRATIONS[model](config, weights)
    if weights and stored["dims"]["outputs"] == 1:
        weights = _unscaled_target() | weights
    train = TRAIN_BEFORE | stored["train"]
    return stored | {"config": config, "train": train, "features": upgrade_features(stored["features"])}, weights


def upgrade_run(stored: Json) -> Json:
    description, _ = upgrade_checkpoint(stored, {})
    return description


def upgrade_provenance(stored: Json) -> Json:
    """Upgrades a stage's receipt or a cache's record of an extraction, which had one hash for all the code."""
    if not isinstance(stored.get("code"), str):
        return stored
    numerics = {name: stored[name] for name in ("device", "precision") if stored.get(name)}
    inputs = {name: found or "" for name, found in stored.get("inputs", {}).items()}
    return (
        {"release": "0.2.0"} | stored | {"inputs": inputs, "code": {"pipeline": stored["code"]}, "numerics": numerics}
    )


def upgrade_stamps(stored: Json) -> dict[str, Json]:
    """Upgrades `features/stamps/params.json`, which held the params that each stage was asked to run with."""
    return {stage: {"params": params} for stage, params in stored["stages"].items()}


def upgrade_made_with(stored: Json) -> Json:
    """Upgrades the record of a study or an evaluation."""
    if "provenance" in stored:
        return stored
    inputs = {stored["command"][1]: "", "the dataset": " ".join(stored["fingerprints"])}
    provenance = {"inputs": inputs, "params": stored["params"], "code": stored["code"], "release": "0.4.0 or earlier"}
    return stored | {"provenance": upgrade_provenance(provenance)}


def parse_stored_report(text: str) -> Json:
    """Parses a report's JSON. Release 0.1 left the seeds of a larger dataset without quotes, which only YAML reads."""
    try:
        return dict(json.loads(text))
    except ValueError:
        return dict(YAML(typ="safe", pure=True).load(text))


def is_paper_folder_without_a_list(folder: Path) -> bool:
    """Whether release 0.1 wrote this `reports/paper/`. It kept no list of its files, and owned all that it wrote."""
    return all((folder / name).is_file() for name in ("results.csv", "folds.csv", "paired-tests.csv"))
