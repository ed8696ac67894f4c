"""What one running server keeps between requests."""

import threading
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.params import Params
from pipeline.review.collection import Collection
from pipeline.review.jobs import Jobs
from pipeline.review.journal import Journal
from pipeline.review.origin import Origins
from pipeline.review.playable import Converter
from pipeline.review.project_files import Stamp, file_stamp
from pipeline.storage.workspace import Workspace

if TYPE_CHECKING:
    from pipeline.review.loaded_models import LoadedModels


class ReviewState:
    """The project, as far as it has been read. `scratch` is a temporary folder for converted clips and uploads."""

    def __init__(self, project: Path, scratch: Path, extra_classes: Sequence[str] = ()) -> None:
        self.workspace = Workspace.at(project)
        self.scratch = scratch
        self.converter = Converter(scratch)
        self.jobs = Jobs()
        self.merging = threading.Lock()
        self._extra_classes = extra_classes
        self._params: tuple[Stamp, Params] | None = None
        self._collections: dict[str, Collection] = {}
        self._journal_at = cache(Journal)  # one for each folder, however often its dataset is read anew
        self._loading = threading.Lock()

    @property
    def params(self) -> Params:
        path = self.workspace.home / "params.yaml"
        stamp = file_stamp(path)
        if self._params is None or self._params[0] != stamp:
            self._params = (stamp, Params.load(path))
        return self._params[1]

    @property
    def origins(self) -> Origins:
        return Origins(self.workspace, self.params)

    @property
    def is_trained(self) -> bool:
        return any(self.workspace.runs.glob("*/run.json"))

    def collection(self, key: str, task: str = "") -> Collection:
        """Returns a dataset by its key in `Origins`. It is read anew when its files have changed."""
        origin = self.origins.find(key)
        origin = origin.model_copy(update={"task": task or origin.task})
        with self._loading:
            known = self._collections.get(origin.model_dump_json())
            if known is None or not known.is_current():
                known = Collection(self.workspace, origin, self._extra_classes, self._journal_at)
                self._collections[origin.model_dump_json()] = known
                if self._extra_classes and not key:
                    known.remember_classes()
            return known

    @cached_property
    def models(self) -> "LoadedModels":
        """The trained models, for the jobs' thread alone. The first use imports PyTorch."""
        from pipeline.review.loaded_models import LoadedModels

        return LoadedModels(self.workspace)
