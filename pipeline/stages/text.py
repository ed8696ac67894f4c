"""One text encoder over each turn, and one over the whole dialogue.

The states are large, so they stay in the cache until `align` stores them. `features/text` has the tokens, and a hash
of the states by which DVC notices a change.
"""

import shutil
import zlib

import numpy as np

from pipeline.config.params import Params
from pipeline.extraction.language_fit import language_warnings
from pipeline.extraction.settings import Text
from pipeline.extraction.stage_log import StageLog
from pipeline.extraction.subword_table import SubwordTable, unknown_token_warnings
from pipeline.extraction.text import as_record, sample_views
from pipeline.messages.errors import warn
from pipeline.schema.feature_stores import StageInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import writing_store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

SECTIONS = ("text", "runtime")


def _without_states(arrays: Arrays) -> Arrays:
    states = [name for name in arrays if name.endswith(".states")]
    checksums = np.array([zlib.crc32(arrays[name].tobytes()) for name in states], np.int64)
    return {name: array for name, array in arrays.items() if name not in states} | {"checksums": checksums}


def run(params: Params, workspace: Workspace) -> StageInfo:
    text = params[Text]
    samples, dataset = read_manifest(workspace.features)
    log = StageLog({"text": text.model_dump()})
    if "text" in dataset.given:
        tokenizers = dict.fromkeys(["dialogue", "turns"], dataset.given["text"])
    else:
        tokenizers = {"dialogue": text.dialogue_encoder, "turns": text.turn_encoder}
        if workspace.is_project and "text" in dataset.modalities:
            encoders = {"text.turn_encoder": text.turn_encoder, "text.dialogue_encoder": text.dialogue_encoder}
            encoders |= {param: name for param, name, _ in text.beside}
            for message in language_warnings(samples, encoders, workspace.root):
                warn(message)
    table = SubwordTable(tokenizers, dataset)
    with writing_store(workspace.features / "text") as store:
        for sample, views in zip(samples, sample_views(samples, dataset, params, workspace, log), strict=True):
            table.add(sample.id, views)
            store.add(sample.id, _without_states(as_record(views)))
        store.meta = log.info.as_stored()
    shutil.rmtree(workspace.features / "entries" / "text", ignore_errors=True)  # up to 0.4, it pointed to the states
    for message in unknown_token_warnings(table.unknown_tokens):
        warn(message)
    if (cut := table.cut_lines) and workspace.is_project:
        warn(f"{len(cut)} lines, like {cut[0]}, lose their end at text.max_tokens={text.max_tokens}. Raise it.")
    table.write(workspace.features / "subwords.parquet")
    return log.info


if __name__ == "__main__":
    launch(run, SECTIONS, "text")
