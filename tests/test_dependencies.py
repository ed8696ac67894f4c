"""`dvc.yaml` lists what each stage imports and reads, and nothing else."""

from importlib import import_module

import pytest

import models
from pipeline.config.params import read_yaml
from pipeline.storage import code_versions as code
from tests.support import ROOT

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]


@pytest.mark.parametrize(
    ("name", "model"), [(s, m) for s in STAGES for m in (models.names() if s == "train" else [""])]
)
def test_deps_are_the_imports(name, model):
    stage = import_module(f"pipeline.stages.{name}")
    imported = code.imported_files(stage.__name__, getattr(stage, "EXTRACTOR", ""), f"models.{model}.model")
    imported = [file for file in imported if code._behaviour(file).strip()]
    deps = [
        ROOT / dep.replace("${item.model}", model)
        for dep in STAGES[name]["deps"]
        if dep.startswith(("pipeline", "models"))
    ]
    assert [file for file in imported if not any(file.is_relative_to(dep) for dep in deps)] == []
    assert [dep for dep in deps if not any(file.is_relative_to(dep) for file in imported)] == []


@pytest.mark.parametrize("name", STAGES)
def test_params_are_the_declared_sections(name):
    stage, watched = import_module(f"pipeline.stages.{name}"), set(STAGES[name].get("params", [])) - {"${item.model}"}
    expected = set(stage.SECTIONS)
    for section, keys in {"runtime": {"device", "precision"}, "vision": getattr(stage, "SETTINGS", None)}.items():
        if section in expected and keys:
            expected = expected - {section} | {f"{section}.{key}" for key in keys}
    assert watched == expected


def test_models_never_import_the_pipeline():
    imported = code.imported_files(*(f"models.{name}.model" for name in models.names()))
    assert len(imported) > 20 and all(file.is_relative_to(ROOT / "models") for file in imported)


def test_the_code_version_follows_helpers_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(code, "ROOT", tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "a.py").write_text("def f():\n    from . import helper\n")
    versions = []
    for text in ("x = 1", '"""Doc."""\nx = 1  # why', "x = 2"):
        (tmp_path / "models" / "helper.py").write_text(text)
        versions.append(code.code_version.__wrapped__("models.a"))
    assert versions[0] == versions[1] != versions[2]
