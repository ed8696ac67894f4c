"""Whether a merged table lags behind the labels.

`deadpan stale` also runs on pull requests, without the data or pandas, so the heavy imports wait until they are needed.
"""

from pipeline.review.origin import merged_from
from pipeline.storage.workspace import Workspace


def unmerged_labels(workspace: Workspace, name: str, task: str) -> list[str]:
    """Names what has changed, if `raw/NAME` is a merged table and merging now would give another."""
    origin = merged_from(workspace, name, task)
    if origin is None or not (workspace.raw / name).exists() or not (workspace.home / origin.path).exists():
        return []
    from pipeline.review.collection import Collection
    from pipeline.review.merged_table import merged_table

    collection = Collection(workspace, origin)
    if not collection.journal.events() or merged_table(collection).name == name:
        return []
    folder = collection.journal.folder.relative_to(workspace.home).as_posix()
    return [f"the labels of {folder} or {origin.path}: merge them again in `deadpan review`"]
