"""Reading a stored report into its record."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML

from pipeline.messages.errors import DeadpanError
from pipeline.schema import Json
from pipeline.schema.report_data import EvaluationData, ReportData, ReportHeader
from pipeline.schema.report_scores import ReportRecord
from pipeline.storage.files import read_json, unstamped

Record = TypeVar("Record", bound=ReportRecord)


def validated(
    record: type[Record], content: Json, source: object, remedy: str = "Run `dvc repro --force report`"
) -> Record:
    try:
        return record.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise DeadpanError(f"{source} is damaged at {key}: {first['msg']}. {remedy} to write it again.") from error


def read_report(path: Path) -> ReportData:
    return validated(ReportData, read_json(path), path)


def read_header(path: Path) -> ReportHeader:
    return validated(ReportHeader, read_json(path), path)


def read_evaluation(path: Path) -> EvaluationData:
    return validated(EvaluationData, read_json(path), path, "Run `deadpan evaluate`")


def parse_report(record: type[Record], text: str, source: str, remedy: str) -> Record:
    """From a git revision. Release 0.1 left the seeds of a larger dataset without quotes, which is YAML, not JSON."""
    try:
        content = json.loads(text)
    except ValueError:
        content = YAML(typ="safe", pure=True).load(text)
    return validated(record, unstamped(dict(content), source), source, remedy)
