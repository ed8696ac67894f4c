"""A line without its text is read by the text vector that its other modalities suggest."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from pipeline.inference.pages.explanation import without_modality
from pipeline.training.missing_inputs import PENALTY, line_rows, reduced_rank_ridge
from tests.networks import ALL, batch, network, sample


def lines(count, seed):
    """The first features of every modality are 2 in the odd lines, and -2 in the others."""
    rng = np.random.default_rng(seed)
    return [sample(rng, {(modality, "utterance"): 4.0 * (n % 2) - 2 for modality in ALL}) for n in range(count)]


def fitted(name):
    net = network(name)
    net.imputation.fit([batch(net, lines(60, 0))])
    return net


@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_the_imputed_text_follows_the_other_modalities_and_never_the_hidden_text(name):
    net = fitted(name)
    view = net.imputation.view
    mute = batch(net, [without_modality(line, "text") for line in lines(8, 1)])
    text = net.imputation(mute).views[view]["text"]
    assert text.present.all() and torch.equal(text.mask, line_rows(view, text))
    signs = [values[mask][:, :6].mean().sign() for values, mask in zip(text.values, text.mask, strict=True)]
    assert signs == [-1, 1] * 4

    hidden = mute.views[view]["text"]
    other = replace(mute, views=mute.views | {view: mute.views[view] | {"text": hidden.holding(-hidden.values)}})
    assert torch.equal(net(other).logits, net(mute).logits)
    plain = network(name, {"train.impute_text": False})
    assert not torch.allclose(plain(mute).logits, net(mute).logits)


@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_a_line_with_its_text_or_with_nothing_is_left_alone(name):
    net = fitted(name)
    rng = np.random.default_rng(0)
    samples = batch(net, [sample(rng), sample(rng, absent=("audio",)), sample(rng, absent=ALL)])
    assert torch.equal(net(samples).logits, network(name, {"train.impute_text": False})(samples).logits)


def test_with_few_outputs_it_is_ridge_regression():
    generator = torch.Generator().manual_seed(0)
    inputs, targets = (torch.randn(30, width, generator=generator) for width in (40, 5))
    down, up = reduced_rank_ridge(inputs, targets)
    expected = Ridge(PENALTY * inputs.square().sum(1).mean().item(), fit_intercept=False).fit(inputs, targets)
    np.testing.assert_allclose(down @ up, expected.coef_.T, atol=1e-5)


def test_nothing_is_imputed_without_text_and_another_modality():
    assert network("cuci", modalities=["text"]).imputation is None
    assert network("cuci", modalities=["audio", "video"]).imputation is None
