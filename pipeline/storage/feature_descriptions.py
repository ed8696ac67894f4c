"""Reading the descriptions that are stored with the features."""

from pathlib import Path

from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.feature_stores import AlignedInfo, StageInfo, TextFaults
from pipeline.schema.upgrade import upgrade_features
from pipeline.storage.parquet import read_rows
from pipeline.storage.store import Store
from pipeline.storage.validation import as_record


def read_stage_info(store: Store) -> StageInfo:
    return as_record(StageInfo, store.meta, store.folder / "index.json")


def read_aligned_info(aligned: Store) -> AlignedInfo:
    return as_record(AlignedInfo, upgrade_features(aligned.meta), aligned.folder / "index.json")


def read_feature_info(aligned: Store) -> FeatureInfo:
    info = read_aligned_info(aligned)
    return FeatureInfo(
        dataset=info.dataset, params=info.params, encoders=info.encoders, fingerprint=aligned.fingerprint
    )


def read_text_faults(features: Path) -> TextFaults:
    path = features / "subwords.parquet"
    return as_record(TextFaults, read_rows(path)[1], path)
