"""A key holds what decides the values and nothing else, and pulled features stay usable."""

import shutil
from dataclasses import replace

import pytest

import pipeline
from pipeline.extraction import speech
from pipeline.extraction.extractor import load
from pipeline.messages.errors import DeadpanError
from pipeline.provenance import code
from pipeline.runtime import devices
from tests.support import Project, make_clip, table_rows, write_table


def on_a_machine_with(monkeypatch, precision):
    monkeypatch.setattr(devices, "_fastest_precision", lambda device: precision)
    load.cache_clear()


def with_other_torch(monkeypatch):
    version = code._version
    monkeypatch.setattr(code, "_version", lambda name: "99.0" if name == "torch" else version(name))


def precisions(project):
    return {param: own["computed_in"] for param, own in project.store().meta["encoders"].items()}


@pytest.fixture(autouse=True)
def unload():
    yield
    load.cache_clear()


def test_one_dataset_never_mixes_two_precisions(project, monkeypatch):
    on_a_machine_with(monkeypatch, "bf16")
    project.with_table(table_rows(3), clips=True).extract()
    assert precisions(project)["audio.encoder"] == ["bf16 on cpu"]
    on_a_machine_with(monkeypatch, "fp32")
    project.with_table(table_rows(4), clips=True).extract()
    assert {own for found in precisions(project).values() for own in found} == {"fp32 on cpu"}


def test_another_version_of_a_library_extracts_again(project, monkeypatch):
    project.with_table(table_rows(2), clips=True).extract()
    with_other_torch(monkeypatch)
    project.extract()
    assert [len(project.entries(kind)) for kind in ("audio", "boxes", "crops")] == [4, 4, 4]


@pytest.fixture
def pulled(project, tiny, monkeypatch):
    """With the table and the features of three clips, which were extracted in bf16."""
    on_a_machine_with(monkeypatch, "bf16")
    owner = Project(project.folder / "owner", tiny).with_table(table_rows(3), clips=True).extract()
    shutil.copytree(owner.features, project.features, ignore=shutil.ignore_patterns(".*"))
    write_table(project.raw / "own" / "samples.csv", table_rows(3))
    on_a_machine_with(monkeypatch, "fp32")
    return project.set({"data.name": "own"})


def add_a_clip(project):
    write_table(project.raw / "own" / "samples.csv", table_rows(4))
    make_clip(project.raw / "own" / "s3.mp4", seed=3)
    return project


def test_a_new_clip_takes_the_precision_of_the_pulled_ones(pulled):
    found = precisions(add_a_clip(pulled).extract())
    assert found["audio.encoder"] == found["vision.encoder"] == ["bf16 on cpu"]
    assert all(len(own) == 1 for own in found.values())


def test_other_libraries_use_pulled_features_and_add_none_to_them(pulled, monkeypatch):
    before = pulled.store("audio").fingerprint
    with_other_torch(monkeypatch)
    assert pulled.extract().store("audio").fingerprint == before
    with pytest.raises(DeadpanError, match=r"the library torch \(\d.*, now 99.0\).*or add the clips"):
        add_a_clip(pulled).extract()


def test_pulled_features_outlast_an_upgrade_but_not_an_edit(pulled, monkeypatch):
    before = pulled.run("ingest").store("audio").fingerprint
    monkeypatch.setattr(speech, "WORD_TIMES", replace(speech.WORD_TIMES, finish=speech.only_output))
    with pytest.raises(DeadpanError, match="no features of them match today's text, code"):
        pulled.run("audio")
    monkeypatch.setattr(pipeline, "__version__", "99.0")
    assert pulled.run("audio").store("audio").fingerprint == before
