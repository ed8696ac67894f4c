"""Where a dataset that the page shows lies, and how it is read."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from pipeline.config.params import Params, validated
from pipeline.datasets.data_params import Data
from pipeline.datasets.read_options import Reading, from_options
from pipeline.messages.errors import DeadpanError
from pipeline.reports.report_files import read_header
from pipeline.storage.files import read_json
from pipeline.storage.workspace import Workspace
from pipeline.studies.side_reports import stored_record

EVALUATIONS = "evaluations/"


class Origin(BaseModel):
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


def origin_file(workspace: Workspace, name: str) -> Path:
    """Written on merging, since `params.yaml` then describes the merged table and no longer this dataset."""
    return workspace.home / "labels" / name / "origin.json"


def merged_from(workspace: Workspace, name: str) -> Origin | None:
    """The dataset that `raw/NAME` is a merged table of."""
    path = origin_file(workspace, base_name(name))
    if base_name(name) == name or not path.is_file():
        return None
    return validated(Origin, read_json(path)["origin"], "origin", str(path))


def base_name(name: str) -> str:
    """Of the dataset that a merged table was made from; any other name as it is."""
    return re.sub(r"-merged-[0-9a-f]{8}$", "", name)


def _evaluated(path: Path) -> Origin | None:
    """By the command that made the evaluation."""
    if not (record := stored_record(path.parent, path.stem)):
        return None
    _, source, *options = record.command

    def option(name: str) -> list[str]:
        return [given.removeprefix(f"--{name}=") for given in options if given.startswith(f"--{name}=")]

    singles = ("multi_label", "test_labels", "clip_name")
    others = {name: value for name in singles for value in option(name.replace("_", "-"))}
    encoding = (option("encoding") or ["auto"])[0]
    parts = Path(source).parts
    return Origin(
        name=parts[1] if len(parts) == 2 and parts[0] == "raw" else path.stem,
        path=source,
        task=read_header(path).dataset.task,
        format=(option("format") or ["auto"])[0],
        reading=from_options(
            option("column"), encoding, files=option("file"), label_codes=option("label-code"), **others
        ),
        evaluation=path.stem,
    )


@dataclass(frozen=True)
class Origins:
    """What the page can show: the project's dataset first, the other folders of `raw/`, and the evaluations."""

    workspace: Workspace
    params: Params

    def _current(self) -> Origin:
        data = self.params[Data]
        if merged := merged_from(self.workspace, data.name):
            return merged.model_copy(update={"task": data.task, "evaluation": None})
        reading = Reading(**data.model_dump(include=set(Reading.model_fields)))
        path = f"raw/{data.name}"
        return Origin(
            name=data.name, path=path, task=data.task, format=data.format, valence=data.valence, reading=reading
        )

    def keys(self) -> list[str]:
        folders = sorted(path.name for path in self.workspace.raw.glob("[!.]*") if path.is_dir())
        others = [name for name in folders if not merged_from(self.workspace, name)]
        evaluations = sorted((self.workspace.reports / "evaluations").glob("*.json"))
        return list(dict.fromkeys([self._current().name, *others, *(EVALUATIONS + path.stem for path in evaluations)]))

    def find(self, key: str) -> Origin:
        """An empty key is the project's dataset."""
        current = self._current()
        if key in ("", current.name):
            return current
        if key not in self.keys():
            raise DeadpanError(f"this project has no dataset {key!r}. Choose from {', '.join(self.keys())}.")
        if not key.startswith(EVALUATIONS):
            return Origin(name=key, path=f"raw/{key}", task=current.task)
        if origin := _evaluated(self.workspace.reports / f"{key}.json"):
            return origin
        raise DeadpanError(f"reports/{key}.json does not say what it was made from. Run `deadpan evaluate` again.")
