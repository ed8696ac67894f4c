"""Tiny seeded models of many families, saved as their publishers save them."""

import torch
import transformers as hf

LINES = ["Oh, great. It broke again, didn't it?", "The quick brown fox jumps over the lazy dog: $1,250!"]
BODY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
WAVE = BODY | {"conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 1}
PICTURE = BODY | {"image_size": 32, "patch_size": 16}
SQUARE = {"size": {"height": 32, "width": 32}}
CUT = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
TOWERS = {"text_config": BODY, "vision_config": PICTURE}
HALVES = {f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in (("layers", 3), ("attention_heads", 2))}
PEOPLE = {"id2label": {0: "person", 1: "cat"}, "label2id": {"person": 0, "cat": 1}}

# By name: the model's class, its settings, and the class of its tokenizer or processor with its own.
TEXT = {
    "roberta": ("RobertaForMaskedLM", BODY | {"type_vocab_size": 1}, "RobertaTokenizer", {}),
    "xlm-roberta": ("XLMRobertaForMaskedLM", BODY | {"type_vocab_size": 1}, "XLMRobertaTokenizer", {}),
    "deberta": ("DebertaV2Model", BODY | {"relative_attention": True}, "DebertaV2Tokenizer", {}),
    "modernbert": ("ModernBertForMaskedLM", BODY, "RobertaTokenizer", {}),
    "electra": ("ElectraForPreTraining", BODY | {"embedding_size": 8}, "BertTokenizer", {}),
    "distilbert": ("DistilBertModel", {"dim": 16, "n_layers": 3, "n_heads": 2}, "BertTokenizer", {}),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 16, "n_layer": 3, "n_head": 2}, "GPT2Tokenizer", {}),
    "llama": ("LlamaForCausalLM", BODY, "GPT2Tokenizer", {}),
    "qwen3": ("Qwen3ForCausalLM", BODY | {"num_key_value_heads": 1, "head_dim": 8}, "GPT2Tokenizer", {}),
    "gemma2": ("Gemma2ForCausalLM", BODY | {"num_key_value_heads": 1, "head_dim": 8}, "GPT2Tokenizer", {}),
    "opt": ("OPTForCausalLM", BODY | {"ffn_dim": 32, "word_embed_proj_dim": 16}, "GPT2Tokenizer", {}),
    "t5": ("T5ForConditionalGeneration", {"d_model": 16, "num_layers": 3, "d_ff": 16}, "T5Tokenizer", {"extra_ids": 0}),
}
SPEECH = {
    "wav2vec2": ("Wav2Vec2ForPreTraining", WAVE | {"do_stable_layer_norm": True}, "Wav2Vec2FeatureExtractor", {}),
    "hubert": ("HubertModel", WAVE, "Wav2Vec2FeatureExtractor", {"do_normalize": False}),
    "wavlm": ("WavLMModel", WAVE, "Wav2Vec2FeatureExtractor", {}),
    "whisper": ("WhisperForConditionalGeneration", HALVES | {"d_model": 16}, "WhisperFeatureExtractor", {}),
    "w2v-bert": ("Wav2Vec2BertModel", BODY, "SeamlessM4TFeatureExtractor", {}),
}
IMAGE = {
    "vit": ("ViTModel", PICTURE, "ViTImageProcessor", SQUARE),
    "siglip": ("SiglipModel", TOWERS, "SiglipImageProcessor", SQUARE),
    "clip": ("CLIPModel", TOWERS, "CLIPImageProcessor", CUT),
    "dinov2": ("Dinov2Model", PICTURE, "BitImageProcessor", CUT),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        "ConvNextImageProcessor",
        {"size": {"shortest_edge": 32}},
    ),
}
OTHERS = {
    "yolos": ("YolosForObjectDetection", BODY | PEOPLE | {"image_size": [32, 64]}, "YolosImageProcessor", {}),
    "vit-classifier": ("ViTForImageClassification", PICTURE, "ViTImageProcessor", SQUARE),
}


def save(name, parent):
    kind, settings, companion, own = (TEXT | SPEECH | IMAGE | OTHERS)[name]
    torch.manual_seed(0)
    kind, companion = getattr(hf, kind), getattr(hf, companion)(**own)
    if name in TEXT:
        companion = companion.train_new_from_iterator(LINES, 300, show_progress=False)
        special = {f"{token}_token_id": getattr(companion, f"{token}_token_id") for token in ("pad", "bos", "eos")}
        settings = settings | special | {"vocab_size": len(companion)}
    companion.save_pretrained(parent / name)
    kind(kind.config_class(**settings)).save_pretrained(parent / name)
    return parent / name
