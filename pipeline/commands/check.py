"""`deadpan check`"""

import json
from collections import Counter
from pathlib import Path

from pipeline.datasets import read_dataset
from pipeline.datasets.clips import attach_clips
from pipeline.evaluation.shortcuts import find_shortcuts
from pipeline.media.bad_clips import describe
from pipeline.reports.shortcut_warnings import as_text
from pipeline.runtime.errors import listing, warn
from pipeline.storage.manifest import OUR_SPLIT

FIELDS = ("id", "utterance", "speaker", "context", "context_speakers", "show", "valence", "split")
CLIP_FIELDS = ("clip", "context_clip", "clip_format", "context_clip_format")


def check(path: Path, format_: str, task: str, as_json: bool) -> None:
    corpus, format_ = read_dataset(path, format_, task)
    samples = corpus.samples
    for note in corpus.notes:
        warn(note)
    if not corpus.released and (bad := attach_clips(path.parent if path.is_file() else path, samples, None)):
        warn(listing(f"{len(bad)} clips are missing or unusable (a text-only run needs none):", describe(bad, 5)))
    tasks = list(dict.fromkeys(name for sample in samples for name in sample.labels))
    audited = [task] if task in tasks else tasks
    shortcuts = [text for name in audited for text in as_text(find_shortcuts(samples, name), name)]
    if as_json:
        for text in shortcuts:
            warn(text)
        for sample in samples:
            print(json.dumps({name: getattr(sample, name) for name in (*FIELDS, *CLIP_FIELDS)} | sample.labels))
        return
    print(f"{path}: {len(samples)} samples, format {format_}")
    for name in tasks:
        labels = [sample.labels[name] for sample in samples if name in sample.labels]
        counts = ", ".join(f"{label}: {count}" for label, count in sorted(Counter(labels).items()))
        print(f"  {name}: {f'{min(labels)} to {max(labels)}' if isinstance(labels[0], float) else counts}")
    print(f"  with a valence: {sum(sample.valence is not None for sample in samples)}")
    if parts := Counter(sample.split for sample in samples if sample.split):
        sizes = ", ".join(f"{part}: {parts[part]}" for part in ("train", "valid", "test"))
        print(f"  {OUR_SPLIT if corpus.split_is_ours else 'fixed split'}: {sizes}")
    for text in shortcuts:
        print(f"\n{text}")
