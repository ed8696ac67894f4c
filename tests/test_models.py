"""What must hold for every model."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch

import models
from pipeline.core.manifest import Dataset, Sample, write_manifest
from pipeline.core.store import writing_store
from pipeline.extract.weights import resolve
from pipeline.training.folds import plan, result_of, train_missing
from tests.networks import ALL, batch, network, sample, targets

SUBSETS = [subset for size in (1, 2, 3) for subset in combinations(ALL, size)]


@pytest.fixture
def build(tiny):
    encoder = resolve(tiny["text.dialogue_encoder"], Path(), "").provenance()
    return lambda *arguments, **options: network(*arguments, **options, encoder=encoder)


def varied():
    rng = np.random.default_rng(0)
    return [
        sample(rng),
        sample(rng, absent=["video"], turns=1),
        sample(rng, absent=ALL[1:], turns=0),
        sample(rng, longest=25),
    ]


def without_gradient(net, samples, labels):
    for epoch in (0, 1):  # PC-MNet's two phases
        net.model.loss(net(batch(net, samples)), targets(labels), epoch, 3).backward()
    assert all(p.grad.isfinite().all() for p in net.parameters() if p.grad is not None)
    return {name for name, p in net.named_parameters() if p.grad is None or not p.grad.any()}


@pytest.mark.parametrize("name", models.names())
def test_padding_and_batch_mates_change_no_logit(name, build):
    net, samples = build(name), varied()
    together = batch(net, samples)
    for stream in (stream for streams in together.views.values() for stream in streams.values()):
        stream.values[~stream.mask] = 50.0
    alone = torch.cat([net(batch(net, [each])).logits for each in samples])
    torch.testing.assert_close(net.model(together).logits, alone, atol=2e-5, rtol=1e-4)
    assert not torch.allclose(alone[0], alone[1])


@pytest.mark.parametrize("name", models.names())
def test_every_parameter_gets_a_gradient(name, build):
    idle = without_gradient(build(name), varied(), [0, 1, 1, 0])
    assert {each for each in idle if not ("backbone" in each and "key.bias" in each)} == set()


@pytest.mark.parametrize("modalities", SUBSETS[:-1])
@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_fewer_modalities_leave_no_idle_parameter(name, modalities):
    assert without_gradient(network(name, modalities=modalities), varied(), [0, 1, 1, 0]) == set()


def test_the_papers_prior_scorer_never_learns():
    idle = without_gradient(network("cuci", {"cuci.prior_weight": 0}), varied(), [0, 1, 1, 0])
    assert idle == {"model.prior.weight", "model.prior.bias"}


def test_fine_tuning_reaches_the_text_encoder(build):
    net = build("cuci", {"cuci.finetune_text": True})
    idle = without_gradient(net, varied(), [0, 1, 1, 0])
    assert "model.backbone.encoder.embeddings.word_embeddings.weight" in dict(net.named_parameters()).keys() - idle


@pytest.mark.parametrize("labels", [[0, 1, 1], [1], [-1.5, 0.0, 2.0]])
@pytest.mark.parametrize("name", models.names())
def test_nobody_and_silence_give_finite_losses_and_gradients(name, labels, build):
    net = build(name, outputs=2 if isinstance(labels[0], int) else 1).train()
    samples = [sample(np.random.default_rng(n), absent=ALL[1:], turns=0) for n in range(len(labels))]
    assert len(without_gradient(net, samples, labels)) < len(list(net.parameters()))


CONFLICTS = {
    "text and audio": (("text", "utterance"), ("audio", "utterance")),
    "text and video": (("text", "utterance"), ("video", "utterance")),
    "context and utterance": (("text", "context"), ("text", "utterance")),
}


@pytest.mark.parametrize("both_sides", [True, False])
@pytest.mark.parametrize("conflict", CONFLICTS)
@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_learns_a_conflict_only_from_both_its_sides(name, conflict, both_sides, project):
    rng, samples = np.random.default_rng(0), []
    with writing_store(project.features / "aligned") as store:
        for n in range(600):
            signs = rng.choice([-1.5, 1.5], 2)
            store.add(str(n), sample(rng, dict(zip(CONFLICTS[conflict], signs * [1, both_sides], strict=True))))
            split = "train" if n < 400 else "test"
            samples.append(Sample(str(n), "x", labels={"sarcasm": int(signs[0] != signs[1])}, split=split))
        store.meta = {
            "dataset": {"modalities": ALL},
            "params": {},
            "encoders": {},
            "lengths": {s.id: 1 for s in samples},
        }
    write_manifest(project.features, samples, Dataset("made", "table", "sarcasm", [0, 1], list(ALL), "mask", "fixed"))
    training = {"epochs": 8, "patience": 8, "batch_size": 32, "lr": 5e-3, "input_dropout": 0, "average_epochs": 0}
    small = {
        f"{name}.dropout": 0,
        f"{name}.lr_scale": 1,
        "cuci.nonverbal_lr": 5e-3,
        "cuci.video_layers": 1,
        "model.layers": 1,
        "pcmnet.warmup_epochs": 5,
    }
    project.set({"train": training, "runtime.precision": "fp32"} | small).run("split")
    (job,) = plan(name, project.params, project.workspace, keep_weights=False)
    train_missing([job], name)
    accuracy = np.mean(result_of(job).predictions == [s.labels["sarcasm"] for s in samples[400:]])
    low, high = (0.9, 1) if both_sides else (0.38, 0.62)
    assert low <= accuracy <= high
