"""Make `raw/demo`: a line is sarcastic when its words and its voice disagree.

    pip install piper-tts scikit-image
    python -m scripts.make_demo NEW_FOLDER

Each scene has three lines: praise said brightly, the same praise said gloomily, and blame said gloomily. So speaker,
context and picture say nothing of the label. A fold tests adjectives that its training part lacks, or the speech
encoder could tell the label alone, by the sound of the words.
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
from scipy.signal import butter, resample_poly, sosfilt
from skimage import data

from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.writing import write_clip
from pipeline.storage.files import csv_text

DEMO = Path("raw/demo")
WIDTH = 480
HEIGHT = 270
FPS = 12
PAUSE_S = 0.05
FOLDS = 5
CAST = {  # voice, picture, show
    "PILOT": ("ljspeech", "astronaut", "STATION"),
    "ADMIRAL": ("ljspeech", "admiral", "STUDIO"),
}
PITCHES = {"plain": 1.0, "bright": 1.35, "gloomy": 0.75}
BANDS_HZ = {"plain": (60, 7500), "bright": (600, 7500), "gloomy": (60, 1400)}
CONTEXT = "How was it?"
# Praise and blame, in pairs that sound alike, and as long.
PAIRS = """good/bad lovely/lousy wonderful/terrible fantastic/pathetic brilliant/dreadful perfect/rotten
excellent/unpleasant superb/absurd delightful/disgraceful marvellous/hideous splendid/horrid beautiful/horrible
amazing/annoying terrific/horrific nice/vile great/gross charming/boring gorgeous/useless pleasant/painful
happy/nasty awesome/awful admirable/miserable enchanting/disgusting fabulous/atrocious sweet/sick
inspiring/depressing graceful/shameful pretty/ugly glorious/tedious outstanding/revolting"""


@cache
def voice(name: str) -> PiperVoice:
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json")))


def say(speaker: str, line: str, style: str) -> np.ndarray:
    """Played faster or slower for its pitch, spoken at the pace that makes up for that, and filtered for its timbre."""
    pitch = PITCHES[style]
    chunks = list(voice(CAST[speaker][0]).synthesize(line, SynthesisConfig(length_scale=pitch)))
    wave = np.concatenate([chunk.audio_float_array for chunk in chunks])
    wave = resample_poly(wave, SAMPLE_RATE // 50, round(pitch * chunks[0].sample_rate / 50))
    wave = sosfilt(butter(3, BANDS_HZ[style], "bandpass", fs=SAMPLE_RATE, output="sos"), wave)
    return np.pad((0.7 * wave / np.abs(wave).max()).astype(np.float32), round(PAUSE_S * SAMPLE_RATE / 2))


def portrait(speaker: str) -> Image.Image:
    if CAST[speaker][1] == "admiral":
        return Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False))).convert("RGB")
    return Image.fromarray(data.astronaut())


def film(path: Path, speakers: list[str], wave: np.ndarray) -> None:
    """The speakers side by side, in a slow zoom."""
    shot = Image.new("RGB", (WIDTH, HEIGHT), "#30343c")
    side = min(WIDTH // len(speakers), HEIGHT)
    for place, speaker in enumerate(speakers):
        left = (WIDTH - side * len(speakers)) // 2 + side * place
        shot.paste(ImageOps.fit(portrait(speaker), (side, HEIGHT)), (left, 0))

    def frames() -> Iterator[tuple[float, np.ndarray]]:
        for time_s in np.arange(0, len(wave) / SAMPLE_RATE, 1 / FPS):
            inset = 0.006 * time_s
            box = WIDTH * inset, HEIGHT * inset, WIDTH * (1 - inset), HEIGHT * (1 - inset)
            yield time_s, np.asarray(shot.resize((WIDTH, HEIGHT), box=box))

    path.parent.mkdir(exist_ok=True)
    write_clip(path, frames(), wave)


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    shutil.copy(DEMO / "SYNTHETIC.md", folder)
    samples: dict[str, object] = {}
    folds = []
    valences = [["SCENE", "Valence"]]
    asked = dict[str, Path]()
    pairs = [pair.split("/") for pair in PAIRS.split()]
    for number, pair in enumerate(pairs):
        both = zip(pair, pairs[number - FOLDS], strict=True)  # of one fold
        praise, blame = (f"{first.capitalize()}, {second}." for first, second in both)
        speaker, other = list(CAST)[:: 1 if number % 2 else -1]
        lines = (praise, "bright"), (praise, "gloomy"), (blame, "gloomy")
        waves = [say(speaker, line, style) for line, style in lines]
        for (line, style), wave in zip(lines, waves, strict=True):
            id_ = f"demo_{len(samples) + 1:02}"
            samples[id_] = {
                "utterance": line,
                "speaker": speaker,
                "context": [CONTEXT],
                "context_speakers": [other],
                "show": CAST[speaker][2],
                "sarcasm": (line, style) == (praise, "gloomy"),
            }
            folds.append(number % FOLDS)
            valences.append([id_, "8" if style == "bright" else "2"])
            spare = max(map(len, waves)) - len(wave)  # or the length would be a shortcut
            film(folder / "utterances_final" / f"{id_}.mp4", [speaker], np.pad(wave, (0, spare)))
            path = folder / "context_final" / f"{id_}_c.mp4"
            if other in asked:  # equal files are extracted once
                shutil.copy(asked[other], path)
            else:
                film(asked.setdefault(other, path), [other, speaker], say(other, CONTEXT, "plain"))
    parts = [
        [[i for i, fold in enumerate(folds) if (fold == k) == tested] for tested in (False, True)] for k in range(FOLDS)
    ]
    (folder / "split_indices.p").write_bytes(pickle.dumps([tuple(part) for part in parts], protocol=2))
    (folder / "sarcasm_data.json").write_text(json.dumps(samples, indent=2) + "\n")
    (folder / "mustard++_text.csv").write_text(csv_text(valences))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
