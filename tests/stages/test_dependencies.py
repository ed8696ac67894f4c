"""`dvc.yaml` lists what each stage imports and reads, and nothing else."""

from importlib import import_module

import pytest

from pipeline.cache import code_versions as code
from pipeline.config.params import DEFAULTS_FILE, flatten, read_yaml
from tests.support import DEFAULTS, ROOT

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]


@pytest.mark.parametrize("name", STAGES)
def test_params_are_the_declared_sections(name):
    stage, watched = import_module(f"pipeline.stages.{name}"), set(STAGES[name].get("params", [])) - {"${item.model}"}
    assert {param.partition(".")[0] for param in watched} == set(stage.SECTIONS)
    assert watched <= {*DEFAULTS.values, *flatten(DEFAULTS.values)}
    assert "runtime" not in watched  # the number of workers changes no result


def test_the_defaults_are_the_shipped_params():
    assert read_yaml(DEFAULTS_FILE) == read_yaml(ROOT / "params.yaml")


@pytest.mark.parametrize("line", ["from . import helper", "import models.helper", "import_module('models.helper')"])
def test_the_code_version_follows_helpers_and_ignores_comments(tmp_path, monkeypatch, line):
    monkeypatch.setattr(code, "ROOT", tmp_path)
    monkeypatch.setattr(code, "own_module", code.own_module.__wrapped__)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "a.py").write_text(f"def f():\n    {line}\n")
    versions = []
    for text in ("x = 1", '"""Doc."""\nx = 1  # why', "x = 2"):
        (tmp_path / "models" / "helper.py").write_text(text)
        versions.append(code.code_version.__wrapped__("models.a"))
    assert versions[0] == versions[1] != versions[2]
