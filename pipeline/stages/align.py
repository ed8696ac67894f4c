"""Audio and visual vectors per word, copied to subwords; and the same modalities cut into turns."""

from dataclasses import replace

from pipeline.config.params import Params
from pipeline.extraction.align import Sources, humour_arrays, nonverbal_streams, text_streams
from pipeline.extraction.settings import Align
from pipeline.media.bad_clips import apply_policy, describe
from pipeline.messages.errors import listing, warn
from pipeline.messages.progress import progress
from pipeline.schema.feature_stores import AlignedInfo
from pipeline.stages.launching.sequence import launch
from pipeline.storage.feature_tables import read_stage_info
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace

SECTIONS = ("align",)


def run(params: Params, workspace: Workspace) -> None:
    align = params[Align]
    samples, dataset = read_manifest(workspace.features)
    stores = {name: Store(workspace.features / name) for name in ("text", "audio", "vision")}
    stages = [read_stage_info(store) for store in stores.values()]
    settings = {name: section for stage in stages for name, section in stage.params.items()}
    failed = {(bad["id"], bad["part"]): bad for stage in stages for bad in stage.bad_clips}
    samples = apply_policy(samples, dataset, list(failed.values()))
    if failed:
        warn(
            listing(f"clips failed to decode (data.on_bad_clip: {dataset.on_bad_clip}):", describe([*failed.values()]))
        )
    turns = settings["text"]["context_turns"]
    sources = Sources(workspace.features, dataset, set(failed))
    lengths = {}
    with writing_store(workspace.features / "aligned") as store:
        for sample in progress(samples, "aligning", len(samples), "sample"):
            text = stores["text"].read(sample.id)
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
            encoders={param: encoder for stage in stages for param, encoder in stage.encoders.items()},
            bad_clips=[*dataset.bad_clips, *failed.values()],
            lengths=lengths,
        )
        store.meta = info.as_stored()


if __name__ == "__main__":
    launch(run, SECTIONS, "align")
