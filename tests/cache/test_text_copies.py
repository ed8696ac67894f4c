"""The text's states are stored in the cache and in `features/aligned`, and either gives the other back."""

import shutil

import pytest

from pipeline.extraction import cached
from pipeline.storage.store import Store
from tests.support import table_rows

ROWS = table_rows(12, context=lambda n: f"first {n}\nthen {n % 3}\nand last")


def floats(folder):
    store = Store(folder)
    shards = (store._shard(key) for key in store)
    return {name for shard in shards for name in shard.keys() if shard.get_tensor(name).dtype.kind == "f"}  # noqa: SIM118


def test_no_other_output_holds_them(project):
    project.with_table(ROWS).run()
    assert len(project.rows("samples")[0]["context"]) == 3
    holders = [index.parent.name for index in project.features.rglob("index.json") if floats(index.parent)]
    assert holders == ["aligned"]


@pytest.mark.parametrize("modalities", [["text"], ["audio"]])
def test_pulled_features_are_aligned_again_without_an_encoder(project, monkeypatch, modalities):
    before = project.with_table(ROWS, clips=True).set({"data.modalities": modalities}).run().store().fingerprint
    for hidden in (".cache", ".served"):
        shutil.rmtree(project.features / hidden)
    monkeypatch.setattr(cached, "load", lambda recipe: pytest.fail(f"{recipe.param} was loaded"))
    assert project.run("ingest", "align").store().fingerprint == before


def test_after_the_cache_was_pruned_align_computes_them_again(project):
    before = project.with_table(ROWS).run().store()
    shutil.rmtree(project.features / ".cache")
    after = project.run("ingest", "align").store()
    assert (after.fingerprint, after.meta) == (before.fingerprint, before.meta) and project.entries("text")
