"""Audio and visual vectors per word, copied to subwords; and the same modalities cut into turns."""

from dataclasses import replace

from pipeline.cache.shared_entries import write_entries
from pipeline.config.params import Params
from pipeline.extraction.align import Sources, humour_arrays, nonverbal_streams, text_streams
from pipeline.extraction.settings import Align
from pipeline.extraction.stage_log import StageLog
from pipeline.extraction.text import as_record, sample_views
from pipeline.media.bad_clips import apply_policy, describe
from pipeline.messages.errors import listing, silenced, warn
from pipeline.messages.progress import progress
from pipeline.schema.feature_stores import AlignedInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import read_stage_info
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("align", "text", "runtime")


def run(params: Params, workspace: Workspace) -> None:
    align = params[Align]
    samples, dataset = read_manifest(workspace.features)
    stages = [read_stage_info(Store(workspace.features / name)) for name in ("text", "audio", "vision")]
    log = StageLog({})  # the text's states are read from the cache, and computed again if that was pruned
    settings = {name: section for stage in stages for name, section in stage.params.items()}
    failed = {(bad["id"], bad["part"]): bad for stage in stages for bad in stage.bad_clips}
    kept = {sample.id for sample in apply_policy(samples, dataset, list(failed.values()))}
    if failed:
        warn(
            listing(f"clips failed to decode (data.on_bad_clip: {dataset.on_bad_clip}):", describe([*failed.values()]))
        )
    turns = settings["text"]["context_turns"]
    sources = Sources(workspace.features, dataset, set(failed))
    lengths = {}
    # The text stage has already said what there is to say about its encoders.
    with silenced(), writing_store(workspace.features / "aligned") as store:
        with_views = zip(samples, sample_views(samples, dataset, params, workspace, log), strict=True)
        for sample, views in progress(with_views, "aligning", len(samples), "sample"):
            if sample.id not in kept:
                continue
            text = as_record(views)
            seen = replace(sample, speaker="", context_speakers=[]) if dataset.names_withheld else sample
            arrays = text_streams(seen, text, turns, with_states="text" in dataset.modalities)
            for modality in (m for m in dataset.modalities if m != "text"):
                clips = sources(sample, modality)
                width = sources.width(modality)
                factor = align.audio_pool if modality == "audio" and sources.has_frames(modality) else 1
                arrays |= nonverbal_streams(modality, sample, text, clips, width, turns, (factor, align.max_steps))
            if sources.has_humour_features:
                arrays |= humour_arrays(sources.released_rows(sample, "humour"), text)
            store.add(sample.id, arrays)
            lengths[sample.id] = len(arrays["token_ids"])
        info = AlignedInfo(
            dataset=dataset,
            params=settings | {"align": align.model_dump()},
            encoders={param: encoder for stage in [*stages, log.info] for param, encoder in stage.encoders.items()},
            bad_clips=[*dataset.bad_clips, *failed.values()],
            lengths=lengths,
        )
        store.meta = info.as_stored()
    if workspace.is_project:
        write_entries(workspace, "aligned", log.used, {})


if __name__ == "__main__":
    launch(run, SECTIONS, "align")
