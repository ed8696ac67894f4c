"""The word-level features released with HKT (`mustard.pkl`, `ur_funny.pkl`) and PS2RI (`emotion_data.pickle`)."""

from typing import Any

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import read_dialogue, read_label
from pipeline.datasets.corpora.released import ReleasedFeatures, feature_pickle, has_feature_pickle
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables.table import Row
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample

PS2RI_TASKS = (*cells.SENTIMENT_TASKS, *cells.EMOTION_TASKS)
SIZES = {690: "mustard", 1202: "mustard_pp"}
LAYOUT = "it must be ((words, visual, acoustic, hcf), (context_words, visual, acoustic, hcf), id, label)"


def recognises(source: Source) -> bool:
    return has_feature_pickle(source)


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "size", None) == 1 else value


def _or_empty(rows: Any) -> Any:
    return [] if rows is None else rows


def read(source: Source) -> Corpus:
    path, content = feature_pickle(source)
    task = "humor" if "funny" in path.name.lower() else "sarcasm"
    if not isinstance(content, dict) or not all(isinstance(content.get(s), list) for s in ("train", "dev", "test")):
        raise DeadpanError(f"{path} has no lists `train`, `dev` and `test`. Use a file in HKT's or MMSA's layout.")
    features = ReleasedFeatures(source)
    read_so_far: list[tuple[Sample, Row]] = []
    for split in ("train", "dev", "test"):
        for number, entry in enumerate(content[split], 1):
            where = f"{path}, {split} item {number}"
            try:
                item, *extra = entry if len(entry) == 1 + len(PS2RI_TASKS) else [entry]
                line, before, id_, label = item
                words, video, audio, humour = line
                context, context_video, context_audio, context_humour = before
                labels = dict(zip([task, *PS2RI_TASKS], map(_plain, [label, *extra]), strict=False))
                row = Row(where, {"id": id_, "words": words, "context": list(context), **labels})
                sample = read_dialogue(source, row, "words")
                features.add(sample, "audio", context_audio, audio)
                features.add(sample, "video", context_video, video)
                features.add(sample, "humour", _or_empty(context_humour), _or_empty(humour))
            except (TypeError, ValueError) as error:
                source.problems.add(where, f"{error}; {LAYOUT}")
                continue
            sample.split = cells.split(split)
            read_so_far.append((sample, row))
    for name in (task, *PS2RI_TASKS):
        labelled = [(sample, row) for sample, row in read_so_far if name in row.cells]
        parser = cells.label_parser(name, [row.cells[name] for _, row in labelled])
        codes = {cells.to_float(row.cells[name]) for _, row in labelled}
        if name != task and any(code > 1 for code in codes):  # PS2RI does not say which class a code is
            parser = cells.category
        for sample, row in labelled:
            read_label(source, row, sample, name, name, parser)
    samples = [sample for sample, _ in read_so_far]
    benchmark = "urfunny" if task == "humor" else SIZES.get(len(samples))
    released = features.finish()
    if not any(arrays["humour"].any() for arrays in released.values()):  # a repackaged file may hold placeholders
        for arrays in released.values():
            del arrays["humour"]
    return Corpus(samples, protocol="fixed", benchmark=benchmark, released=released)
