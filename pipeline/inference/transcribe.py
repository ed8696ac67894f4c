"""A transcript from Whisper, for a clip that comes without one."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

from pipeline.encoders.speech.frame_features import SILENCE
from pipeline.encoders.weights.finding import resolve
from pipeline.encoders.weights.pretrained import load_model, load_pretrained
from pipeline.media.decoding import SAMPLE_RATE, read_sound
from pipeline.runtime.errors import ClipError, DeadpanError

WINDOW_S = 30


@lru_cache(maxsize=1)
def _load(name: str, root: Path, device: torch.device) -> tuple[Any, Any]:
    weights = resolve(name, root, "--whisper")
    return load_pretrained(AutoProcessor, weights), load_model(AutoModelForSpeechSeq2Seq, weights).to(device)


def transcribe(clip: Path, name: str, root: Path, device: torch.device) -> str:
    try:
        wave = read_sound(clip).wave
    except ClipError as error:
        raise DeadpanError(f"{clip}: {error}. Use another file.") from error
    text = ""
    if len(wave) and np.abs(wave).max() >= SILENCE:
        processor, model = _load(name, root, device)
        long = len(wave) > WINDOW_S * SAMPLE_RATE
        whole = {"truncation": False, "padding": "longest"} if long else {}
        inputs = processor(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True, **whole)
        language = {"language": "en"} if getattr(model.generation_config, "is_multilingual", False) else {}
        tokens = model.generate(**inputs.to(device), return_timestamps=long, **language)
        text = processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()
    if not text:
        raise DeadpanError(f"no speech was heard in {clip}. Give its words with --text.")
    return text
