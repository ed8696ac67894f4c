"""What leaves deadpan for a paper, a notebook or another toolkit."""

import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline.api import DeadpanError, collate, load_sample, splits
from pipeline.commands.export import export
from tests.support import ROOT


def test_the_training_loop_of_the_manual_runs(demo):
    code = re.search(r"```python\n(import torch.*?)```", (ROOT / "docs/sharing.md").read_text(), re.DOTALL)[1]
    exec(code, names := {})
    assert len(list(filter(None, code.splitlines()))) <= 10 and torch.isfinite(names["loss"])


def test_splits_are_the_models_own_and_collate_pads(demo):
    parts = splits(1)
    for role in ("train", "valid", "test"):
        ids = [row["id"] for row in demo.rows("splits") if (row["fold"], row["role"]) == (1, role)]
        assert getattr(parts, role).ids == ids
    samples = [parts.train[n] for n in range(len(parts.train))]
    batch = collate(samples)
    assert [parts.classes[n] for n in batch["target"]] == batch["label"]
    for n, sample in enumerate(samples):
        length = len(sample["token_ids"])
        assert torch.equal(batch["tokens.audio"][n, :length], sample["tokens.audio"].float())
        assert not batch["tokens.text.mask"][n, length:].any() and (batch["token_words"][n, length:] == -1).all()
    with pytest.raises(DeadpanError, match="no fold 9"):
        splits(9)


def test_numpy_opens_the_export_without_pickle(demo, tmp_path):
    export(tmp_path / "all.npz", None)
    arrays, test = np.load(tmp_path / "all.npz"), splits(2).test
    assert sorted(arrays["id"][arrays["role"][2] == "test"]) == sorted(test.ids)
    n = arrays["id"].tolist().index(test.ids[0])
    np.testing.assert_array_equal(arrays["video"][n, : arrays["length"][n]], load_sample(test.ids[0])["tokens.video"])
    assert arrays["classes"][arrays["target"][n]] == test[0]["label"]
    for name, fold, message in (("all.npz", None, "exists"), ("a.txt", None, "no format"), ("b.npz", 1, "every fold")):
        with pytest.raises(DeadpanError, match=message):
            export(tmp_path / name, fold)


@pytest.mark.skipif(not find_spec("MMSA"), reason="pip install --no-deps MMSA")
@pytest.mark.parametrize("aligned", [True, False])
def test_mmsa_loads_the_export(demo, tmp_path, aligned):
    export(tmp_path / "fold.pkl", 1)
    loaders = runpy.run_path(str(Path(find_spec("MMSA").origin).with_name("data_loader.py")))["MMDataLoader"](
        dict.fromkeys(["feature_T", "feature_A", "feature_V"])
        | {"dataset_name": "mosi", "custom_feature": tmp_path / "fold.pkl", "feature_dims": [0, 0, 0]}
        | {"need_data_aligned": aligned, "batch_size": 100},
        0,
    )
    batch, test = next(iter(loaders["test"])), splits(1).test
    assert sorted(batch["id"]) == sorted(test.ids)
    for sample in test:
        n, length = batch["id"].index(sample["id"]), len(sample["token_ids"])
        assert torch.equal(batch["vision"][n, :length], sample["tokens.video"].float())
        assert batch["labels"]["M"][n] == (1 if sample["label"] else -1)
