"""Where a run reads and writes."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.storage.files import sweep


@dataclass(frozen=True)
class Workspace:
    raw: Path
    cache_folder: Path
    home: Path  # holds features/, runs/ and reports/
    is_cache_temporary: bool = False  # no later run will add to its entries, or compare with them

    @staticmethod
    def at(folder: Path) -> "Workspace":
        folder = folder.absolute()
        return Workspace(folder / "raw", folder / "features" / ".cache", folder)

    @staticmethod
    def current() -> "Workspace":
        """Returns this folder's workspace. Under `--temp` and `--queue`, clips and the cache stay in `DVC_ROOT`."""
        main = Workspace.at(Path(os.environ.get("DVC_ROOT", ".")))
        return main.writing_to(Path.cwd())

    def writing_to(self, home: Path) -> "Workspace":
        return replace(self, home=home)

    @property
    def root(self) -> Path:
        """What relative paths in the params start from."""
        return self.raw.parent

    @property
    def is_project(self) -> bool:
        """False for the scratch folder of a study or a prediction."""
        return (self.home / "params.yaml").exists()

    @property
    def stored_features(self) -> Path:
        """Those of the last run, or the pulled ones."""
        return (self.home if self.is_project else self.root) / "features"

    @property
    def features(self) -> Path:
        return self.home / "features"

    @property
    def runs(self) -> Path:
        return self.home / "runs"

    @property
    def reports(self) -> Path:
        return self.home / "reports"

    def sweep(self) -> None:
        """Removes the unfinished files of killed runs."""
        sweep(
            *dict.fromkeys(
                [self.cache_folder.parent, self.features, self.features / "entries", self.runs, self.reports]
            )
        )
