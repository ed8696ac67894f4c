"""A training step is cheap: its features are read once, and on a GPU it never waits for the device."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import models
from models.common.batch import Stream, Targets
from models.common.layers import Bidirectional
from pipeline.storage.store import Store
from pipeline.training.fit import MovingAverage
from pipeline.training.loader import Loader
from tests.networks import CPU, batch, network, sample
from tests.support import DEFAULTS

ON_CACHED_FEATURES = [n for n in models.names() if not DEFAULTS.section(n, models.config_class(n)).needs_backbone]


@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_kept_samples_give_the_batches_that_the_disk_gives(demo, name, monkeypatch):
    net = network(name)
    ids = list(demo.store())
    from_disk, kept, too_large = (Loader(demo.store(), net.config.views, CPU) for _ in range(3))
    net.fit_scalers(found for _, found in from_disk.batches(ids, 8))
    for loader, most_bytes in (kept, 1 << 30), (too_large, 1000):
        loader.keep(ids, most_bytes)
        loader.standardise(dict(net.scalers.items()))

    def logits(loader):
        return [
            (found.standardised, net(found).logits)
            for _, found in loader.batches(ids, 8, np.random.default_rng(0), 0.5)
        ]

    expected = logits(from_disk)
    torch.testing.assert_close(logits(too_large), expected, rtol=0, atol=0)
    monkeypatch.setattr(Store, "read", None)
    torch.testing.assert_close(logits(kept), [(True, values) for _, values in expected], rtol=0, atol=0)


def test_the_moving_average_is_pytorchs():
    layer = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    ours = MovingAverage(layer, 4)
    theirs = AveragedModel(layer, multi_avg_fn=get_ema_multi_avg_fn(0.75))
    for _ in range(3):
        layer(torch.randn(4, 2))
        layer[0].weight.data.normal_()
        ours.update()
        theirs.update_parameters(layer)
    torch.testing.assert_close(ours.network.state_dict(), theirs.module.state_dict())


def test_both_directions_of_a_gru_run_as_one_and_give_what_each_gives():
    both, x = Bidirectional(torch.nn.GRU, 5, 3), torch.randn(2, 7, 5)
    expected = torch.cat([both.ahead(x)[0], both.back(x.flip(1))[0].flip(1)], -1)
    torch.testing.assert_close(both(x, torch.ones(2, 7, dtype=torch.bool)), expected)


@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [[0.0, 1], [1, 1], [0, 1], [1, 0]]], ids=["classes", "multi-label"])
@pytest.mark.parametrize("name", ON_CACHED_FEATURES)
def test_a_step_off_the_cpu_reads_no_value_and_has_no_shape_that_depends_on_one(name, labels, monkeypatch):
    """Tensors on the meta device have no values, so any such step raises."""
    monkeypatch.setattr("models.common.layers.torch.autocast", lambda *_, **__: torch.enable_grad())
    net = network(name).to("meta").train()
    net.settings = net.settings.model_copy(update={"modality_dropout": 0.25})
    real = batch(net, [sample(np.random.default_rng(seed)) for seed in range(4)])
    views = {
        view: {m: Stream(s.values.to("meta"), s.mask.to("meta"), s.index.to("meta")) for m, s in streams.items()}
        for view, streams in real.views.items()
    }
    others = {field: getattr(real, field).to("meta") for field in ("token_ids", "speakers", "has_context")}
    targets = Targets(torch.tensor(labels).to("meta"), *torch.zeros(2, 4, device="meta"))
    output = net(replace(real, views=views, **others))
    (net.model.loss(output, targets, 0, 9) + net.model.loss(output, targets, 8, 9)).backward()
    net.model.watched(output, targets)
    assert any(weight.grad is not None for weight in net.parameters())
