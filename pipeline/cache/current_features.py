"""Whether the stored features are those of the stored samples."""

from pathlib import Path

from pipeline.cache.receipts import EXTRACTION, require_finished
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import same_data
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.manifest import read_description
from pipeline.storage.store import Store


def require_current_features(home: Path, aligned: Store) -> None:
    """Before labels are paired with features."""
    require_finished(home, ["split", *EXTRACTION])
    if not same_data(read_aligned_info(aligned).dataset, read_description(home / "features")):
        raise DeadpanError(
            f"{home / 'features' / 'aligned'} is from other data than samples.parquet beside it, so the last run did "
            "not finish. Run `dvc repro`."
        )
