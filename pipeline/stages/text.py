"""One text encoder over each turn, and one over the whole dialogue."""

from pipeline.config.params import Params
from pipeline.extraction.language_fit import language_warnings
from pipeline.extraction.settings import Text
from pipeline.extraction.stage_log import StageLog
from pipeline.extraction.subword_table import SubwordTable, unknown_token_warnings
from pipeline.extraction.text import as_record, encoded_views, precomputed_views
from pipeline.messages.errors import warn
from pipeline.runtime.runtime_params import Runtime
from pipeline.schema.feature_stores import StageInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("text", "runtime")


def run(params: Params, workspace: Workspace) -> StageInfo:
    text = params[Text]
    samples, dataset = read_manifest(workspace.features)
    log = StageLog({"text": text.model_dump()})
    has_contexts = not dataset.pseudo_context
    if "text" in dataset.given:
        tokenizers = dict.fromkeys(["dialogue", "turns"], dataset.given["text"])
        each_sample = precomputed_views(samples, text, Store(workspace.features / "given"), has_contexts)
    else:
        tokenizers = {"dialogue": text.dialogue_encoder, "turns": text.turn_encoder}
        if workspace.is_project and "text" in dataset.modalities:
            encoders = {"text.turn_encoder": text.turn_encoder, "text.dialogue_encoder": text.dialogue_encoder}
            encoders |= {param: name for param, name, _ in text.beside}
            for message in language_warnings(samples, encoders, workspace.root):
                warn(message)
        each_sample = encoded_views(samples, params, workspace, log, has_contexts)
    table = SubwordTable(tokenizers, dataset)
    with writing_store(workspace.features / "text") as store:
        for sample, views in zip(samples, each_sample, strict=True):
            table.add(sample.id, views)
            store.add(sample.id, as_record(views))
        store.meta = log.info.as_stored()
    log.share("text", workspace, params[Runtime])
    for message in unknown_token_warnings(table.unknown_tokens):
        warn(message)
    if (cut := table.cut_lines) and workspace.is_project:
        warn(f"{len(cut)} lines, like {cut[0]}, lose their end at text.max_tokens={text.max_tokens}. Raise it.")
    table.write(workspace.features / "subwords.parquet")
    return log.info


if __name__ == "__main__":
    launch(run, SECTIONS, "text")
