"""Studies and evaluations, which DVC does not rebuild: each keeps a record of what it is about and was made with."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from pydantic import TypeAdapter

from pipeline.cache.code_versions import code_version
from pipeline.cache.receipts import EXTRACTION
from pipeline.cache.table_hashes import table_hashes
from pipeline.config.params import Params, Values, flatten, parse_overrides
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Fingerprinted
from pipeline.stages.launching.stage_code import STAGE_OF_ROLE, loaded_by_name
from pipeline.training.job import training_modules

KEY = "made_with"  # in NAME.json
SECTIONS = ("data", "text", "audio", "vision", "align", "split", "model", "train")
OTHER_PARAMS = ("report.resamples", "runtime.device", "runtime.precision", "runtime.tuned")
SUBJECT = (
    "data.name",
    "data.task",
    "data.files",
    "data.also_train",
    "data.modalities",
    "split.protocol",
    "split.held_out_show",
)


@dataclass(frozen=True)
class Record:
    command: list[str]  # study or evaluate, a path from the project's folder, and options
    source_files: dict[str, str]  # a hash for each file at that path
    modules: list[str]
    code: str  # of the modules
    params: Values
    fingerprints: list[str]  # of the project's dataset
    overrides: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.command[1]

    @property
    def subject(self) -> list[object]:
        """A report replaces only one with the same."""
        return [*self.command, *(self.params.get(name) for name in SUBJECT)]


def _deciding(params: Params, models: Sequence[str]) -> Values:
    sections = (*SECTIONS, *models)
    values = flatten(params.values)
    return {name: values[name] for name in values if name.partition(".")[0] in sections or name in OTHER_PARAMS}


def _fingerprints(dataset: Fingerprinted) -> list[str]:
    return [dataset.fingerprint, dataset.media_fingerprint]


def make_record(
    command: list[str],
    module: str,
    params: Params,
    models: Sequence[str],
    dataset: Fingerprinted,
    overrides: Sequence[str] = (),
) -> Record:
    """`command` has the source's path second, `module` writes the report, and `params` have the overrides."""
    source = Path(os.path.relpath(command[1])).as_posix()
    modules = [module, *(f"pipeline.stages.{stage}" for stage in ("ingest", "split", *EXTRACTION))]
    modules += [family for role in STAGE_OF_ROLE for family in loaded_by_name(role)]
    modules += sorted({name for model in models for name in training_modules(model, fine_tunes=True)})
    return Record(
        command=[command[0], source, *command[2:]],
        source_files=table_hashes(Path(source)),
        modules=modules,
        code=code_version(*modules),
        params=_deciding(params, models),
        fingerprints=_fingerprints(dataset),
        overrides=list(overrides),
    )


def stored_record(folder: Path, name: str) -> Record | None:
    try:
        return TypeAdapter(Record).validate_python(json.loads((folder / f"{name}.json").read_bytes())[KEY])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def free_name(folder: Path, stem: str, hint: str, record: Record, is_predecessor: Callable[[str], bool]) -> str:
    """The name that a report on this subject has, or else the first that no file has.

    `is_predecessor` says whether a report without a record, from release 0.1, is on this subject.
    """
    hinted = f"{stem}-" + re.sub(r"[^\w-]+", "_", hint)
    for path in sorted(folder.glob("*.json")):
        if (stored := stored_record(folder, path.stem)) and stored.subject == record.subject:
            return path.stem
    if stored_record(folder, stem) is None and is_predecessor(stem):
        return stem
    taken = {path.stem.casefold() for path in folder.glob("*")}
    names = chain([stem, hinted], (f"{hinted}-{number}" for number in count(2)))
    return next(name for name in names if taken.isdisjoint([name.casefold(), f"{name}-results".casefold()]))


def _change(record: Record, params: Params, dataset: Fingerprinted | None) -> str | None:
    """Params and data count only where the report is on what the main report is on."""
    if record.code != code_version(*record.modules):
        return "the code"
    if (now := table_hashes(Path(record.source))) and now != record.source_files:
        return record.source
    try:
        values = flatten(params.overridden(parse_overrides(record.overrides)).values)
    except DeadpanError:
        return "the names in params.yaml"
    if any(values.get(name) != record.params.get(name) for name in SUBJECT):
        return None
    if changed := [name for name, value in record.params.items() if values.get(name) != value]:
        return f"the param {changed[0]}"
    same_reading = not any(setting.startswith("data.") for setting in record.overrides)
    if dataset and same_reading and _fingerprints(dataset) != record.fingerprints:
        return "the dataset"
    return None


def _remedy(record: Record, params: Params) -> str:
    today = flatten(params.values)
    overridden = parse_overrides(record.overrides)
    others = [name for name in SUBJECT if today.get(name) != record.params.get(name) and name not in overridden]
    settings = [*(f"{name}={json.dumps(record.params.get(name))}" for name in others), *record.overrides]
    options = [part for setting in settings for part in ("-S", setting)]
    if record.command[0] == "study":
        return f"Run {shlex.join(['deadpan', *record.command, *options])}"
    training = f"{shlex.join(['dvc', 'exp', 'run', *options])} and " if options else ""
    return f"Run {training}{shlex.join(['deadpan', *record.command])}"


def outdated(reports: Path, params: Params, dataset: Fingerprinted | None) -> Iterator[str]:
    """A sentence for each one that today's code, params and `dataset` would not give."""
    for command, folder in (("study", reports / "studies"), ("evaluate", reports / "evaluations")):
        for page in sorted(folder.glob("*.md")):
            name = f"reports/{folder.name}/{page.name}"
            if not (record := stored_record(folder, page.stem)):
                if page.with_suffix(".csv").exists():
                    yield f"{name} is from an earlier release. Run deadpan {command} again, or delete it."
            elif change := _change(record, params, dataset):
                yield f"{name} was made before {change} changed. {_remedy(record, params)}, or delete it."
