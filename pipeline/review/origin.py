"""The datasets that the page can show: where each one lies, and how it is read."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from pipeline.config.params import Params, validated
from pipeline.datasets.data_params import Data
from pipeline.datasets.description import read_description
from pipeline.datasets.read_options import Reading, parse_options
from pipeline.messages.errors import DeadpanError
from pipeline.reports.report_files import read_header
from pipeline.review.project_files import kept_folder
from pipeline.storage.files import read_json, write_json
from pipeline.storage.workspace import Workspace
from pipeline.studies.side_reports import stored_record

EVALUATIONS = "evaluations/"


class Origin(BaseModel):
    """A dataset's place, and the settings to read it with, which go on top of its own description."""

    name: str  # of its folder under labels/
    path: str  # a folder or an annotation file, from the project's folder
    task: str
    format: str = "auto"
    valence: str = "own"
    reading: Reading = Reading()
    evaluation: str | None = None  # the stem of its files in reports/evaluations/

    def clip_folder(self, workspace: Workspace) -> Path:
        path = workspace.home / self.path
        return path.parent if path.is_file() else path


def _origin_files(workspace: Workspace, name: str) -> list[Path]:
    """Like the labels, the file is in the working tree and in the kept folder."""
    homes = [workspace.home, kept_folder(workspace.home)]
    return [home / "labels" / name / "origin.json" for home in homes if home]


def remember(workspace: Workspace, origin: Origin) -> None:
    """Stores how a dataset is read, since after a merge `params.yaml` describes the merged table instead."""
    own = origin.model_dump(include={"name", "path", "format", "valence"}) | {"reading": origin.reading.stated()}
    for path in _origin_files(workspace, origin.name):
        if not path.is_file() or _read_origin(path, "") != Origin.model_validate(own | {"task": ""}):
            write_json(path, {"origin": own})


def _read_origin(path: Path, task: str) -> Origin:
    return validated(Origin, read_json(path)["origin"] | {"task": task, "evaluation": None}, "origin", str(path))


def merged_from(workspace: Workspace, name: str, task: str) -> Origin | None:
    """Returns the dataset that `raw/NAME` is a merged table of, if it is one."""
    if base_name(name) == name:
        return None
    path = next((path for path in _origin_files(workspace, base_name(name)) if path.is_file()), None)
    return _read_origin(path, task) if path else None


def base_name(name: str) -> str:
    """Takes the ending off a merged table's name, which leaves the name of its dataset."""
    return re.sub(r"-merged-[0-9a-f]{8}$", "", name)


def _evaluated(path: Path) -> Origin | None:
    """Returns the dataset of an evaluation, from the command that made it."""
    if not (record := stored_record(path.parent, path.stem)):
        return None
    _, source, *options = record.command
    formats = [given.removeprefix("--format=") for given in options if given.startswith("--format=")]
    parts = Path(source).parts
    return Origin(
        name=parts[1] if len(parts) == 2 and parts[0] == "raw" else path.stem,
        path=source,
        task=read_header(path).dataset.task,
        format=formats[0] if formats else "auto",
        reading=parse_options(options),
        evaluation=path.stem,
    )


@dataclass(frozen=True)
class Origins:
    """What the page can show: the project's dataset first, the other folders of `raw/`, and the evaluations."""

    workspace: Workspace
    params: Params

    def _current(self) -> Origin:
        data = self.params[Data]
        if merged := merged_from(self.workspace, data.name, data.task):
            return merged
        path = f"raw/{data.name}"
        return Origin(
            name=data.name, path=path, task=data.task, format=data.format, valence=data.valence, reading=data.reading
        )

    def keys(self) -> list[str]:
        folders = sorted(path.name for path in self.workspace.raw.glob("[!.]*") if path.is_dir())
        others = [name for name in folders if not merged_from(self.workspace, name, "")]
        evaluations = sorted((self.workspace.reports / "evaluations").glob("*.json"))
        return list(dict.fromkeys([self._current().name, *others, *(EVALUATIONS + path.stem for path in evaluations)]))

    def find(self, key: str) -> Origin:
        """Returns the dataset for one of the `keys`. An empty key stands for the project's own."""
        current = self._current()
        if key in ("", current.name):
            return current
        if key not in self.keys():
            raise DeadpanError(f"this project has no dataset {key!r}. Choose from {', '.join(self.keys())}.")
        if not key.startswith(EVALUATIONS):
            description = read_description(self.workspace.raw / key)
            return Origin(name=key, path=f"raw/{key}", task=(description and description.task) or current.task)
        if origin := _evaluated(self.workspace.reports / f"{key}.json"):
            return origin
        raise DeadpanError(f"reports/{key}.json does not say what it was made from. Run `deadpan evaluate` again.")
