"""Studies and evaluations, which DVC does not rebuild: each keeps its provenance, and the command that makes it."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from pydantic import BaseModel

from pipeline.config.params import Params, Values, flatten, parse_overrides
from pipeline.messages.errors import DeadpanError
from pipeline.provenance import changes_in_project, provenance_of
from pipeline.provenance.code import code_of
from pipeline.provenance.receipts import EXTRACTION, annotation_hashes
from pipeline.schema.dataset import Fingerprinted
from pipeline.schema.provenance import Provenance
from pipeline.schema.upgrade import upgrade_made_with
from pipeline.stages.launching.stamps import stage_roots
from pipeline.training.job import FINE_TUNING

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
DATASET = "the dataset"  # among the inputs


class MadeWith(BaseModel):
    command: list[str]  # study or evaluate, a path from the project's folder, and options
    overrides: list[str] = []  # of the params, as `-S` gave them
    roots: list[str] = []  # the dotted names of its own code and of its models
    provenance: Provenance

    @property
    def source(self) -> str:
        return self.command[1]

    @property
    def params(self) -> Values:
        return self.provenance.params

    @property
    def subject(self) -> list[object]:
        """What it is about. A report replaces only one with the same subject."""
        return [*self.command, *(self.params.get(name) for name in SUBJECT)]


def _provenance(source: str, roots: Sequence[str], values: Values, dataset: Fingerprinted | None) -> Provenance:
    features = [root for stage in ("ingest", "split", *EXTRACTION) for root in stage_roots(stage)]
    inputs = annotation_hashes(Path(source), source)
    if dataset:
        inputs[DATASET] = f"{dataset.fingerprint} {dataset.media_fingerprint}"
    return provenance_of(code_of(*roots, *features, FINE_TUNING), inputs, values)


def made_with(
    command: list[str],
    module: str,
    params: Params,
    models: Sequence[str],
    dataset: Fingerprinted,
    overrides: Sequence[str] = (),
) -> MadeWith:
    """Makes the record of a report that `module` writes. `command` has its source second, `params` the overrides."""
    source = Path(os.path.relpath(command[1])).as_posix()
    roots = [module, *(f"models.{model}.model" for model in models)]
    values = flatten(params.values)
    sections = (*SECTIONS, *models)
    deciding = {name: values[name] for name in values if name.partition(".")[0] in sections or name in OTHER_PARAMS}
    return MadeWith(
        command=[command[0], source, *command[2:]],
        overrides=list(overrides),
        roots=roots,
        provenance=_provenance(source, roots, deciding, dataset),
    )


def stored_record(folder: Path, name: str) -> MadeWith | None:
    try:
        return MadeWith.model_validate(upgrade_made_with(json.loads((folder / f"{name}.json").read_bytes())[KEY]))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def free_name(folder: Path, stem: str, hint: str, record: MadeWith) -> str:
    """Returns the name that a report on this subject has, or else the first that no file has."""
    hinted = f"{stem}-" + re.sub(r"[^\w-]+", "_", hint)
    for path in sorted(folder.glob("*.json")):
        if (stored := stored_record(folder, path.stem)) and stored.subject == record.subject:
            return path.stem
    taken = {path.stem.casefold() for path in folder.glob("*")}
    names = chain([stem, hinted], (f"{hinted}-{number}" for number in count(2)))
    return next(name for name in names if taken.isdisjoint([name.casefold(), f"{name}-results".casefold()]))


def _changes(record: MadeWith, params: Params, dataset: Fingerprinted | None) -> list[str]:
    """Names what has changed since. Params and data count only where the report has the main report's subject."""
    try:
        values = flatten(params.overridden(parse_overrides(record.overrides)).values)
    except DeadpanError:
        return ["the names in params.yaml"]
    before = record.provenance
    has_the_subject = all(values.get(name) == record.params.get(name) for name in SUBJECT)
    reads_alike = has_the_subject and not any(setting.startswith("data.") for setting in record.overrides)
    values = {name: values.get(name) for name in before.params} if has_the_subject else before.params
    today = _provenance(record.source, record.roots, values, dataset if reads_alike else None)
    return changes_in_project(before, today)


def _remedy(record: MadeWith, params: Params) -> str:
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
    """Yields a sentence for each study and evaluation that today's code, params and `dataset` would not give."""
    for command, folder in (("study", reports / "studies"), ("evaluate", reports / "evaluations")):
        for page in sorted(folder.glob("*.md")):
            name = f"reports/{folder.name}/{page.name}"
            if not (record := stored_record(folder, page.stem)):
                if page.with_suffix(".csv").exists():
                    yield f"{name} is from an earlier release. Run deadpan {command} again, or delete it."
            elif changes := _changes(record, params, dataset):
                yield f"{name} was made before {changes[0]} changed. {_remedy(record, params)}, or delete it."
