"""How often the speaker is found on the right side: python -m scripts.measure_speaker CLIP...

Each clip is set beside the next, for as long as the shorter lasts, with the sound of the first. Both sides speak, so
only the timing of a mouth can tell them apart. The pairs go through the stages, with the project's params.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps

from pipeline.config.params import Params
from pipeline.extraction.people import SPEAKS
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.probing import probe
from pipeline.media.sound import read_sound
from pipeline.media.writing import write_clip
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.feature_tables import read_detections
from pipeline.storage.files import csv_text
from pipeline.storage.workspace import Workspace

HALF = (640, 360)
MOST_FPS = 60
LONG_S = 3


def _beside(heard: Path, other: Path, side: int, seconds: float) -> Iterator[tuple[float, np.ndarray]]:
    """At the frame times of the clip that is heard."""
    others = sample_frames(other, MOST_FPS, (0, seconds))
    other_s, shown = next(others)
    for time_s, frame in sample_frames(heard, MOST_FPS, (0, seconds)):
        while other_s < time_s - 0.02 and (following := next(others, None)):
            other_s, shown = following
        halves = [np.asarray(ImageOps.pad(Image.fromarray(to_rgb(picture)), HALF)) for picture in (frame, shown)]
        yield time_s, np.hstack(halves[::-1] if side else halves)


def main(clips: list[Path]) -> None:
    settings = {"stand_ins": "always", "find_speaker": True}
    params = Params.load().overridden({"vision": settings, "data": {"name": "pairs", "modalities": ["video"]}})
    lengths = []
    best = defaultdict[str, tuple[float, bool]](lambda: (0, False))
    with TemporaryDirectory() as scratch:
        workspace = Workspace.at(Path(scratch))
        (folder := workspace.raw / "pairs").mkdir(parents=True)
        for number, (heard, other) in enumerate(zip(clips, [*clips[1:], clips[0]], strict=True)):
            lengths.append(min(probe(heard), probe(other)))
            sound = read_sound(heard)
            wave = sound.wave[: round(lengths[-1] * SAMPLE_RATE)]
            write_clip(folder / f"{number}.mp4", _beside(heard, other, number % 2, lengths[-1]), wave, sound.start_s)
        rows = [[number, "Both", "Ready?", number % 2] for number in range(len(clips))]
        (folder / "pairs.csv").write_text(csv_text([["id", "text", "context", "label"], *rows]))
        run_stages(("ingest", "detect"), params, workspace)
        for pair in read_detections(workspace.features).values():
            for box in pair.boxes:
                if box.speaking and box.speaking > best[pair.id][0]:
                    is_on_the_right = box.x0 + box.x1 > 2 * HALF[0]
                    best[pair.id] = box.speaking, is_on_the_right == int(pair.id) % 2
    scores, right = np.array([best[str(number)] for number in range(len(clips))]).T
    parts = {
        "All": scores >= 0,
        f"Of {LONG_S} s or more": np.array(lengths) >= LONG_S,
        "With a speaker": scores >= SPEAKS,
    }
    for name, part in parts.items():
        print(f"{name}: the highest score is on the right side in {right[part].sum():.0f} of {part.sum()} pairs")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
