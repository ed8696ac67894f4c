"""How often right and wrong transcripts are doubted: python -m scripts.measure_transcripts FOLDER

FOLDER has `mustard`, `mustard_video` and `urfunny`, as the tests' real data has.
"""

import json
import random
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from pipeline.config.params import Params
from pipeline.encoders.weights.resolving import resolve
from pipeline.evaluation.report_params import Report
from pipeline.extraction.extractor import Item, Loaded, load, make_recipe
from pipeline.extraction.settings import Audio
from pipeline.extraction.speech import letter_probabilities, read_whole, time_words
from pipeline.runtime.runtime_params import Runtime

SHORT = range(1, 6)  # words
LONG_CLIPS = ("9286", "14445")
LINES_EACH = 100


def _doubter(aligner: Loaded[Any], clip: Path, threshold: float) -> Callable[[list[str]], bool]:
    (piece,) = read_whole(Item({}, clip), aligner.recipe, None)
    (letters,) = letter_probabilities(aligner, [piece.value])
    return lambda words: (time_words(piece.value, letters, words).words[0].fit or 0) < threshold


@torch.no_grad()
def main(folder: Path) -> None:
    params = Params.load()
    rng = random.Random(1)
    audio = params[Audio]
    threshold = params[Report].weak_alignment
    weights = resolve(audio.aligner or audio.encoder, Path(), "audio.aligner")
    aligner = load(make_recipe("audio.aligner", weights, audio.model_dump(), params[Runtime]))
    every = json.loads((folder / "mustard" / "sarcasm_data.json").read_bytes())
    lines = {id_: row["utterance"].split() for id_, row in every.items()}
    short = [line for line in lines.values() if len(line) in SHORT]
    doubted = defaultdict(list)
    for clip in sorted((folder / "mustard_video" / "utterances_final").glob("*.mp4")):
        doubts = _doubter(aligner, clip, threshold)
        spoken = lines[clip.stem]
        doubted["MUStARD, its own line"].append(doubts(spoken))
        for name, others in (("another line", lines.values()), ("another short line", short)):
            doubted[f"MUStARD, {name}"].append(doubts(rng.choice([line for line in others if line != spoken])))
    talks = json.loads((folder / "urfunny" / "transcripts.json").read_bytes())
    for id_ in LONG_CLIPS:
        doubts = _doubter(aligner, folder / "urfunny" / f"{id_}.mp4", threshold)
        said = " ".join(talks[id_]["context_sentences"]).split()
        for _ in range(LINES_EACH):
            first = rng.randrange(len(said) - max(SHORT))
            doubted["46 s, 3 to 5 of its own words"].append(doubts(said[first : first + rng.randint(3, 5)]))
            doubted["46 s, another short line"].append(doubts(rng.choice(short)))
    for name, found in doubted.items():
        print(f"{name}: {sum(found)} of {len(found)} doubted")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
