"""`dvc.yaml` watches the params and the code of each stage."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from pipeline.config.params import DEFAULTS_FILE, flatten, read_yaml
from pipeline.stages.launching.stamps import asked_of_stages
from pipeline.storage.workspace import Workspace
from tests.support import DEFAULTS, ROOT

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]


@pytest.mark.parametrize("name", STAGES)
def test_params_are_the_declared_sections(name):
    stage, watched = import_module(f"pipeline.stages.{name}"), set(STAGES[name].get("params", [])) - {"${item.model}"}
    assert {param.partition(".")[0] for param in watched} == set(stage.SECTIONS)
    assert watched <= {*DEFAULTS.values, *flatten(DEFAULTS.values)}
    assert "runtime" not in watched  # the number of workers changes no result


def test_the_defaults_are_the_shipped_params():
    assert json.loads(DEFAULTS_FILE.read_bytes()) == read_yaml(ROOT / "params.yaml"), "run `make defaults`"


def test_dvc_status_would_show_an_edit_to_any_code_that_a_stage_reaches():
    deps = [dep.replace("${item.model}", "cuci") for stage in STAGES.values() for dep in stage["deps"]]
    asked = asked_of_stages(DEFAULTS.overridden({"models": ["cuci"]}), Workspace.at(ROOT))
    files = {file for provenance in asked.values() for file in provenance.code}
    assert len(files) > 100 and [file for file in files if not any(map(Path(file).is_relative_to, deps))] == []
