"""Make the clips and folds of `raw/demo` from the dialogues in its `sarcasm_data.json`.

    pip install piper-tts scikit-image
    python -m scripts.make_demo NEW_FOLDER

Piper's speech is sampled, so two runs differ slightly.
"""

import json
import pickle
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps
from piper import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly
from skimage import data

from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.writing import write_clip

DEMO = Path("raw/demo")
WIDTH, HEIGHT, FPS, PAUSE_S, FOLDS = 480, 270, 12, 0.2, 5
CAST = {  # voice, picture, mirrored
    "PILOT": ("ljspeech", "astronaut", False),
    "NAVIGATOR": ("ljspeech", "astronaut", True),
    "ADMIRAL": ("ljspeech", "admiral", False),
    "ENGINEER": ("ljspeech", "admiral", True),
    "PHOTOGRAPHER": ("john", "camera", False),
    "EDITOR": ("john", "camera", True),
}


@cache
def voice(name: str) -> PiperVoice:
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json")))


def say(speaker: str, line: str, drawl: bool) -> np.ndarray:
    style = SynthesisConfig(length_scale=1.2 if drawl else 0.95, noise_scale=0.3 if drawl else 0.667)
    chunks = list(voice(CAST[speaker][0]).synthesize(line, style))
    wave = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return np.pad(0.7 * resample_poly(wave, SAMPLE_RATE, chunks[0].sample_rate), round(PAUSE_S * SAMPLE_RATE / 2))


def portrait(speaker: str) -> Image.Image:
    _, name, mirrored = CAST[speaker]
    image = (
        Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
        if name == "admiral"
        else Image.fromarray(getattr(data, name)())
    )
    return (ImageOps.mirror(image) if mirrored else image).convert("RGB")


def shot(speakers: list[str]) -> Image.Image:
    """The speakers side by side; a cup of coffee if there are none."""
    if not speakers:
        return ImageOps.fit(Image.fromarray(data.coffee()), (WIDTH, HEIGHT))
    canvas, side = Image.new("RGB", (WIDTH, HEIGHT), "#30343c"), min(WIDTH // len(speakers), HEIGHT)
    for place, speaker in enumerate(speakers):
        left = (WIDTH - side * len(speakers)) // 2 + side * place
        canvas.paste(ImageOps.fit(portrait(speaker), (side, HEIGHT)), (left, 0))
    return canvas


def film(path: Path, turns: list[tuple[Image.Image, np.ndarray]]) -> None:
    ends = np.cumsum([len(wave) / SAMPLE_RATE for _, wave in turns])

    def frames() -> Iterator[tuple[float, np.ndarray]]:
        for time_s in np.arange(0, ends[-1], 1 / FPS):
            inset = 0.006 * time_s  # a slow zoom
            box = WIDTH * inset, HEIGHT * inset, WIDTH * (1 - inset), HEIGHT * (1 - inset)
            yield time_s, np.asarray(turns[np.searchsorted(ends, time_s)][0].resize((WIDTH, HEIGHT), box=box))

    path.parent.mkdir(exist_ok=True)
    write_clip(path, frames(), np.concatenate([wave for _, wave in turns]))


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    for name in ("sarcasm_data.json", "mustard++_text.csv", "SYNTHETIC.md"):
        shutil.copy(DEMO / name, folder)
    samples = json.loads((DEMO / "sarcasm_data.json").read_bytes())
    for number, (id_, sample) in enumerate(samples.items()):
        speaker = sample["speaker"]
        context = [
            (shot([] if number % 7 == 3 else list(dict.fromkeys([name, speaker]))), say(name, line, False))
            for name, line in zip(sample["context_speakers"], sample["context"], strict=True)
        ]
        film(folder / "context_final" / f"{id_}_c.mp4", context)
        utterance = shot([speaker]), say(speaker, sample["utterance"], sample["sarcasm"])
        film(folder / "utterances_final" / f"{id_}.mp4", [utterance])
    positions = range(len(samples))
    folds = [([i for i in positions if i % FOLDS != k], [i for i in positions if i % FOLDS == k]) for k in range(FOLDS)]
    (folder / "split_indices.p").write_bytes(pickle.dumps(folds, protocol=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
