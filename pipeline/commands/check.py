"""`deadpan check`"""

import json
from collections import Counter
from pathlib import Path

from pipeline.core.bad_clips import describe
from pipeline.core.errors import listing, warn
from pipeline.datasets import read_dataset
from pipeline.datasets.clips import attach_hashes

FIELDS = ("id", "utterance", "speaker", "context", "context_speakers", "show", "valence", "split")


def check(path: Path, format_: str, task: str, as_json: bool) -> None:
    corpus, format_ = read_dataset(path, format_, task)
    samples = corpus.samples
    for note in corpus.notes:
        warn(note)
    if not corpus.released and (bad := attach_hashes(path.parent if path.is_file() else path, samples, None)):
        warn(listing(f"{len(bad)} clips are missing or unusable (a text-only run needs none):", describe(bad, 5)))
    if as_json:
        for sample in samples:
            print(json.dumps({name: getattr(sample, name) for name in FIELDS} | sample.labels))
        return
    print(f"{path}: {len(samples)} samples, format {format_}")
    for name in dict.fromkeys(name for sample in samples for name in sample.labels):
        labels = [sample.labels[name] for sample in samples if name in sample.labels]
        counts = ", ".join(f"{label}: {count}" for label, count in sorted(Counter(labels).items()))
        print(f"  {name}: {f'{min(labels)} to {max(labels)}' if isinstance(labels[0], float) else counts}")
    print(f"  with a valence: {sum(sample.valence is not None for sample in samples)}")
    if parts := Counter(sample.split for sample in samples if sample.split):
        print("  fixed split: " + ", ".join(f"{part}: {parts[part]}" for part in ("train", "valid", "test")))
