"""A sample that lacks an input is not pushed into one class."""

from dataclasses import asdict
from functools import reduce

import numpy as np
import pytest
import torch

from pipeline.inference.pages.explanation import without_modality
from pipeline.schema.dataset import Dataset
from pipeline.storage.store import Store, writing_store
from pipeline.training.fit import evaluate
from pipeline.training.loader import Loader
from pipeline.training.missing_inputs import inputs_present, restoring_shift
from tests.networks import ALL, CPU, batch, network, sample

COUNT = 60
IDS = [str(n) for n in range(COUNT)]


def loader_of(folder, net, absent=lambda n: ()):
    with writing_store(folder) as store:
        for n in range(COUNT):
            offsets = {(modality, "utterance"): 2.0 * (n % 2) for modality in ALL}
            arrays = sample(np.random.default_rng(n), offsets)
            store.add(str(n), reduce(without_modality, absent(n), arrays))
        dataset = asdict(Dataset("made", "table", "sarcasm", [0, 1], list(ALL), "mask"))
        store.meta = {
            "dataset": dataset,
            "params": {},
            "encoders": {},
            "bad_clips": [],
            "lengths": dict.fromkeys(IDS, 1),
        }
    return Loader(Store(folder), net.config.views, CPU)


def margins(net, loader):
    return evaluate(net, loader, IDS, 16)["logits"].diff().squeeze(1)


@pytest.mark.parametrize("name", ["cuci", "pcmnet", "lmf"])
def test_without_a_modality_the_classes_keep_their_balance_and_whole_samples_their_logits(name, tmp_path):
    net = network(name, {"train.impute_text": False})
    whole = loader_of(tmp_path / "whole", net)
    mute = loader_of(tmp_path / "mute", net, lambda n: ("text",))
    before = margins(net, whole)
    shifted_from = margins(net, mute)
    net.fit_for_missing_inputs(whole, IDS)
    after = margins(net, mute)
    assert torch.equal(margins(net, whole), before)
    assert (after - shifted_from).std() < 1e-5 < (after - shifted_from).abs().mean()
    assert torch.isclose(after.mean() / min(after.std(), before.std()), before.mean() / before.std(), rtol=1e-3)


def test_an_input_that_most_training_samples_lack_gets_no_shift(tmp_path):
    net = network("pcmnet")
    net.fit_for_missing_inputs(loader_of(tmp_path / "few", net, lambda n: ("video",) if n % 3 else ()), IDS)
    assert net.missing.shifts.abs().sum(1).gt(0).tolist() == [True, True, False, False]


def test_logits_that_vary_little_still_give_the_rare_class_its_share():
    whole = torch.randn(2000, 1, generator=torch.Generator().manual_seed(0)) - 1
    lacking = 0.05 * whole + 3
    assert torch.equal(lacking + restoring_shift(whole, lacking) > 0, whole > 0)
    assert restoring_shift(torch.ones(9, 1), torch.zeros(9, 1)).item() == 1


@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_what_a_sample_lacks_is_seen_in_either_view(name):
    rng = np.random.default_rng(0)
    samples = [sample(rng), sample(rng, absent=("audio",)), sample(rng, turns=0)]
    assert inputs_present(batch(network(name), samples)).int().tolist() == [[1, 1, 1, 1], [1, 0, 1, 1], [1, 1, 1, 0]]
