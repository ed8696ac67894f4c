"""`deadpan lines` on short clips against Whisper's plain call: CPU time, and word errors against a dataset's text.

python -m pipeline.benchmarks.transcription raw/mustard --clips 40
"""

import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer
from torchaudio.functional import edit_distance
from transformers import AutoProcessor, WhisperForConditionalGeneration

from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.episodes import SubtitleSource
from pipeline.encoders.weights.resolving import resolve
from pipeline.inference import WHISPER
from pipeline.inference.episode_lines import LineFinder
from pipeline.inference.transcribe import clip_sound
from pipeline.media.decoding import SAMPLE_RATE

ROUND = 20  # clips that one side hears before the other has its turn


def _plain(clip: Path, processor: Any, model: Any) -> str:
    wave = clip_sound(clip, None).wave
    inputs = processor(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True)
    return str(processor.decode(model.generate(**inputs, language="en")[0], skip_special_tokens=True))


def _word_errors(texts: Sequence[str], references: Sequence[str], tokenizer: Any) -> str:
    """Counts the word errors after Whisper's normalisation of English."""
    heard = [tokenizer.normalize(text).split() for text in texts]
    written = [tokenizer.normalize(text).split() for text in references]
    errors = sum(map(edit_distance, heard, written))
    words = sum(map(len, written))
    return f"{errors} errors in {words} words ({errors / words:.1%})"


def main(folder: Path, clips: int = 40, seed: int = 0, whisper: str = WHISPER) -> None:
    samples = [sample for sample in read_dataset(folder)[0].samples if sample.clip and not sample.clip_span]
    written = {folder / str(sample.clip): sample.utterance for sample in samples}
    paths = random.Random(seed).sample(sorted(path for path in written if path.is_file()), clips)
    weights = resolve(whisper, Path(), "--whisper")
    processor = AutoProcessor.from_pretrained(weights.path)
    model = WhisperForConditionalGeneration.from_pretrained(weights.path)
    print(f"start-up, which both sides have: {time.process_time():.1f} s")
    finder = LineFinder(SubtitleSource(), transcribe=True, whisper=whisper, context_turns=0)
    finder(paths[0], "loads the model")
    texts: dict[str, list[str]] = {"plain": [], "deadpan": []}
    seconds = dict.fromkeys(texts, 0.0)
    for first in range(0, clips, ROUND):
        part = paths[first : first + ROUND]
        start = time.process_time()
        texts["plain"] += [_plain(path, processor, model) for path in part]
        middle = time.process_time()
        found = finder.find_all({path: path.stem for path in part}).samples
        texts["deadpan"] += [" ".join(sample.utterance for sample in found.get(path, ())) for path in part]
        seconds["plain"] += middle - start
        seconds["deadpan"] += time.process_time() - middle
    for side, heard in texts.items():
        errors = _word_errors(heard, [written[path] for path in paths], processor.tokenizer)
        print(f"{side}: {seconds[side]:.1f} s, {errors}")
    print(f"{seconds['plain'] / seconds['deadpan']:.1f} times as fast")


if __name__ == "__main__":
    typer.run(main)
