"""The learning rate's schedule, CUCI-Net's warm start, and several labels a sample."""

import numpy as np
import pytest

from pipeline.storage.results import read_results
from pipeline.training.fit import make_optimizer, make_schedule
from pipeline.training.train_params import Train
from tests import networks
from tests.support import DEFAULTS, table_rows


def rates(model, settings):
    network = networks.network(model, settings)
    train = DEFAULTS.overridden(settings)[Train]
    optimizer = make_optimizer(network, train)
    schedule = make_schedule(optimizer, network.model, train, 5)
    found = []
    for _ in range(5 * train.epochs):
        found.append(optimizer.param_groups[0]["lr"] / optimizer.param_groups[0]["initial_lr"])
        optimizer.step()
        schedule.step()
    return found


def test_the_rate_rises_and_then_falls():
    found = rates("pcmnet", {"train.epochs": 4, "train.warmup_share": 0.2})
    assert found[:5] == pytest.approx([0.2, 0.4, 0.6, 0.8, 1]) and found[12] == pytest.approx(0.5)


def test_a_warm_start_leaves_the_model_its_whole_schedule():
    found = rates("cuci", {"train.epochs": 4, "cuci.warmup_epochs": 2})
    assert found[:10] == pytest.approx(found[10:]) and found[10] == 1


def test_the_warm_start_trains_the_nonverbal_encoders_and_not_the_classifier():
    network = networks.network("cuci", {"cuci.warmup_epochs": 1})
    samples = [networks.sample(np.random.default_rng(seed)) for seed in range(4)]
    output = network(networks.batch(network, samples))
    network.model.loss(output, networks.targets([0, 1, 0, 1]), 0, 3).backward()
    moved = {name for name, weight in network.model.named_parameters() if weight.grad is not None}
    assert {name.partition(".")[0] for name in moved} == {"branches", "warmup_heads"}
    assert all(any(name.startswith(f"branches.{n}.encoders.audio") for name in moved) for n in (0, 1))


def test_several_labels_a_sample_are_learned(project):
    def labels(n):
        return ",".join(["calm", *(["anger"] if n % 2 else []), *(["joy"] if n % 3 else [])])

    rows = table_rows(48, text=lambda n: f"{'xy'[n % 2] * 5} {'pq'[n % 3 > 0] * 5} {n}", label=labels)
    settings = {"train.epochs": 8, "train.lr": 0.01, "split.folds": 2}
    project.with_table(rows).set(settings | {"data.task": "emotion", "models": ["cuci"]}).run().train()
    result = read_results(project.workspace.runs / "cuci")[0]
    truth = np.array([[n % 2, 1, n % 3 > 0] for n in (int(id_[1:]) for id_ in result.ids)])
    assert (result.predictions == truth).mean() > 0.9 and result.arrays["output"].sum(1).max() > 2
