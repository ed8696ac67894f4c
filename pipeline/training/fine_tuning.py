"""Pretrained encoders as a part of the network: the whole dialogue encoder, or the top layers of an encoder."""

from pathlib import Path
from typing import Any

from torch import nn
from transformers import AutoModel

from models.common.backbone import Backbone
from models.common.top_layers import TopLayers
from pipeline.encoders.extraction.recipe import layers_param
from pipeline.encoders.weights import NO_WEIGHTS
from pipeline.encoders.weights.pretrained import load_config, load_model, load_text_tower
from pipeline.encoders.weights.resolving import fetch_again
from pipeline.messages.errors import DeadpanError
from pipeline.schema.checkpoint import EncoderInfo, FeatureInfo, ModelInfo
from pipeline.training.job import model_config
from pipeline.training.train_params import train_settings

# The makes whose layers need nothing but the states below them, and where each keeps those layers.
LAYERS_OF = {
    **dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert"], "encoder.layer"),
    **dict.fromkeys(["wav2vec2", "hubert", "whisper", "bart"], "encoder.layers"),
    "albert": "encoder.albert_layer_groups",
}


def _encoder(features: FeatureInfo, param: str) -> tuple[EncoderInfo, list[int]]:
    """Returns the pretrained encoder that a param names, and its layers that are cached."""
    encoder = features.encoders.get(param)
    if encoder is None or encoder.revision == NO_WEIGHTS:
        raise DeadpanError(
            f"these settings train the encoder of {param}, and the features come from no pretrained model. "
            "Name one there and unset your own features under `data`, or choose settings that train no encoder."
        )
    section, _, key = layers_param(param).partition(".")
    return encoder, encoder.layers or features.params[section][key]


def load_backbone(features: FeatureInfo, root: Path) -> Backbone:
    encoder, layers = _encoder(features, "text.dialogue_encoder")
    return Backbone(load_text_tower(fetch_again(encoder, root), max(layers)), layers)


def _with_adapters(layers: nn.ModuleList, rank: int) -> Any:
    from peft import LoraConfig, inject_adapter_in_model

    linear = [name for name, module in layers.named_modules() if isinstance(module, nn.Linear)]
    return inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=linear), layers)


def _top_layers(features: FeatureInfo, param: str, setting: str, count: int, root: Path) -> TopLayers:
    encoder, cached = _encoder(features, param)
    weights = fetch_again(encoder, root)
    if weights.kind not in LAYERS_OF:
        raise DeadpanError(
            f"{setting} cannot train the layers of {encoder.name}, a {weights.kind} model. "
            f"Set it to 0, or set {param} to one of these makes: {', '.join(LAYERS_OF)}."
        )
    model = load_model(AutoModel, weights, lambda whole: whole.get_submodule(LAYERS_OF[weights.kind]))
    config = load_config(weights)
    depth = config.num_hidden_layers
    if len(cached) > 1 or cached[0] + count > depth:
        raise DeadpanError(
            f"{setting} is {count}, which needs the cache to hold one layer of {encoder.name} with that many above "
            f"it. It holds the mean of {cached}, of {depth} layers. "
            f"Set {layers_param(param)}=[{max(depth - count, 0)}], with {setting} at most {depth}."
        )
    if len(model) == depth:
        return TopLayers(nn.ModuleList(model[cached[0] : cached[0] + count]), 1, config.hidden_size)
    if len(model) > 1:
        raise DeadpanError(f"{encoder.name} shares its layers in several groups, which {setting} cannot train. Set 0.")
    return TopLayers(model, count, config.hidden_size)


def load_top_layers(info: ModelInfo, root: Path) -> dict[str, TopLayers]:
    """Loads the layers that `train.text_layers` and `train.audio_layers` ask for, by modality."""
    config = model_config(info)
    train = train_settings(info)
    text_param = "text.dialogue_encoder" if "tokens" in config.views else "text.turn_encoder"
    found = {}
    for modality, count in train.top_layers.items():
        setting = f"train.{modality}_layers"
        if modality not in info.dims.widths:
            raise DeadpanError(f"{setting} is {count}, and data.modalities lacks {modality}. Set it to 0.")
        if modality == "text" and config.needs_backbone:
            raise DeadpanError(f"{info.model} trains the whole text encoder already. Set {setting} to 0.")
        top = _top_layers(info.features, text_param if modality == "text" else "audio.encoder", setting, count, root)
        if train.lora_rank:
            top.layers = _with_adapters(top.layers, train.lora_rank)
        found[modality] = top
    return found
