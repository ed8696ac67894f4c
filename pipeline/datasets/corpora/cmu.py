"""CMU-MOSI and CMU-MOSEI, as MMSA ships them: `label.csv` and `Raw/<video_id>/<clip_id>.mp4`."""

from pipeline.datasets import cells
from pipeline.datasets.corpora.dialogue import emotion_columns, plain_cells, present_classes, read_label
from pipeline.datasets.source import Corpus, Source
from pipeline.schema.sample import Sample

SIZES = {2199: "mosi", 22856: "mosei"}


def recognises(source: Source) -> bool:
    return any(not table.names(["id"]) for table in source.tables("video_id", "clip_id", "mode", at_least=3))


def _score(value: object) -> float:
    if not -3 <= (score := cells.number(value)) <= 3:
        raise ValueError("write a sentiment from -3 to 3")
    return score


def read(source: Source) -> Corpus:
    table = source.the_one(source.tables("video_id", "clip_id"), "the columns video_id and clip_id")
    samples = []
    rows = source.rows(table, ["video_id", "clip_id", "text", "label", "mode"])
    emotions = emotion_columns(source.used_tables[table].headers, source.task)
    for row in rows:
        video, clip, text = (source.parse(row, column, cells.text) or "" for column in ("video_id", "clip_id", "text"))
        sample = Sample(f"{video}_{clip}", text, speaker=video, split=source.parse(row, "mode", cells.split))
        sample.clip = source.clips.named(f"{video}/{clip}") or f"Raw/{video}/{clip}.mp4"
        sample.other_columns = plain_cells(row)
        source.problems.claim_id(sample.id, row.where)
        read_label(source, row, sample, "sentiment", "label", _score)
        if emotions and (present := present_classes(source, row, emotions)) is not None:
            sample.labels[source.task] = present
        samples.append(sample)
    return Corpus(samples, protocol="fixed", benchmark=SIZES.get(len(samples)))
