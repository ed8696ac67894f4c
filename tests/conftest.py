import gc
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import pipeline  # noqa: F401  (sets the libraries' switches before they are imported)
from tests import support, tiny_encoders

WHOLE_PROJECT = {"tiny", "real_data"}  # the fixtures of tests that run stages

os.environ.pop("DVC_ROOT", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each process of a parallel run keeps to its own cores, or their thread pools would fight."""
    if not hasattr(os, "sched_setaffinity"):
        return
    cores = sorted(os.sched_getaffinity(0))
    if worker := getattr(config, "workerinput", None):
        os.sched_setaffinity(0, cores[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]] or cores)
    elif processes := getattr(config.option, "numprocesses", None):
        # For the workers to inherit: OpenMP sizes its pool as it loads, which is before they are pinned.
        os.environ["OMP_NUM_THREADS"] = str(max(1, len(cores) // processes))


def pytest_collection_modifyitems(items):
    for item in items:
        if "e2e" in item.path.parts or WHOLE_PROJECT.intersection(item.fixturenames):
            item.add_marker(pytest.mark.e2e)
    items.sort(key=lambda item: item.path.name != "test_installed.py")  # the longest file starts first
    gc.freeze()  # the libraries are imported by now, and slow every collection


@pytest.fixture(autouse=True)
def own_checks(tmp_path_factory, monkeypatch):
    """No test relies on a check that another has passed."""
    folder = cache(lambda: tmp_path_factory.mktemp("checks"))
    monkeypatch.setattr("pipeline.cache.checks._folder", folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides for tiny seeded encoders and small models."""
    return tiny_encoders.save_tiny_encoders(tmp_path_factory.mktemp("encoders")) | support.SMALL


def save_no_picture(figure, file, **options):
    """Rendering is two thirds of a small project's run, so only the tests that look at figures pay for it."""
    file.write("<svg></svg>" if options["format"] == "svg" else b"")


@pytest.fixture
def project(tmp_path, tiny, monkeypatch, request):
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_no_picture)
    monkeypatch.chdir(tmp_path)
    return support.Project(tmp_path, tiny)


@pytest.fixture(scope="session")
def built(tmp_path_factory, tiny):
    return support.Project(tmp_path_factory.mktemp("built"), tiny).with_demo().build()


@pytest.fixture
def demo(built, monkeypatch):
    """The demo, built once. Tests may add to it, and change nothing."""
    monkeypatch.chdir(built.folder)
    return built


@pytest.fixture
def real_data():
    """Real annotations and clips, which cannot be shipped."""
    folder = Path(os.environ.get("DEADPAN_TEST_DATA", support.ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set DEADPAN_TEST_DATA to a folder with mustard/, house/ and the others")
    return folder
