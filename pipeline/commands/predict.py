"""`deadpan predict`"""

import json
from dataclasses import asdict
from pathlib import Path

from pipeline.datasets import cells
from pipeline.datasets.own_table import ALIASES, clip_path
from pipeline.datasets.source import Source
from pipeline.datasets.tables import TABLE_SUFFIXES, open_table
from pipeline.inference.predictor import Prediction, Predictor, Query
from pipeline.runtime.errors import DeadpanError, warn


def read_queries(path: Path) -> list[Query]:
    """A table as in docs/datasets.md, in which only `clip` or `text` is needed."""
    source, table, queries = Source(path, ""), open_table(path), []
    for row in source.rows(table, ["clip" if table.count_columns(["clip"]) else "text"], ALIASES):
        id_, text, speaker = (source.parse(row, name, cells.text, False) for name in ("id", "text", "speaker"))
        context, speakers = (
            source.parse(row, name, cells.pieces, False) or [] for name in ("context", "context_speakers")
        )
        given = (
            source.parse(row, "clip", clip_path, text is None),
            source.parse(row, "context_clip", clip_path, False),
        )
        clip, context_clip = (source.folder / name if name else None for name in given)
        for missing in (file for file in (clip, context_clip) if file and not file.is_file()):
            source.problem(row.where, f"{missing} does not exist; correct the path")
        queries.append(Query(clip, text, speaker or "", context, speakers, context_clip, id_ or ""))
    source.raise_problems()
    return queries


def _show(prediction: Prediction, predictor: Predictor) -> None:
    heard = "heard " if prediction.transcribed else ""
    print(f'{prediction.id}: {heard}"{prediction.text}"')
    for turn in prediction.context if prediction.transcribed else ():
        print(f'  after "{turn}"')
    for name, answer in prediction.models.items():
        label = ("no", "yes")[int(answer.label)] if prediction.task in cells.BINARY_TASKS else answer.label
        shown = f"{label:.2f}" if answer.probability is None else f"{label} (probability {answer.probability:.2f})"
        print(f"  {predictor.ensembles[name].description['title']:9} {prediction.task}: {shown}")


def predict(predictor: Predictor, query: Query, as_json: bool) -> None:
    queries = [query]
    if query.clip and Path(query.clip).suffix.lower() in TABLE_SUFFIXES:
        if query.text or query.context or query.context_clip or query.speaker:
            raise DeadpanError(f"{query.clip} is a table, so put the text, speakers and context in its columns.")
        queries = read_queries(Path(query.clip))
    for warning in predictor.warnings:
        warn(warning)
    for prediction in predictor.predict_many(queries):
        if as_json:
            print(json.dumps(asdict(prediction)))
        else:
            _show(prediction, predictor)
