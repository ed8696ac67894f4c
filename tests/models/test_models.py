"""What must hold for every model."""

from dataclasses import asdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch

import models
from models.common.batch import Targets
from models.common.decoupling import margin_loss
from pipeline.encoders.weights.resolving import resolve
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.storage.manifest import write_manifest
from pipeline.storage.store import writing_store
from pipeline.training.cross_validation import plan, result_of, train_missing
from tests.networks import ALL, batch, network, sample, targets

SUBSETS = [subset for size in (1, 2, 3) for subset in combinations(ALL, size)]


@pytest.fixture
def build(tiny):
    encoder = resolve(tiny["text.dialogue_encoder"], Path(), "").info.as_stored()
    return lambda *arguments, **options: network(*arguments, **options, encoder=encoder)


def varied():
    rng = np.random.default_rng(0)
    return [
        sample(rng),
        sample(rng, absent=["video"], turns=1),
        sample(rng, absent=ALL[1:], turns=0),
        sample(rng, longest=25) | {"speakers": np.array([0, 0, 1, 0])},
    ]


def without_gradient(net, samples, labels):
    for epoch in (0, 1):  # PC-MNet's two phases
        net.model.loss(net(batch(net, samples)), targets(labels), epoch, 3).backward()
    assert all(p.grad.isfinite().all() for p in net.parameters() if p.grad is not None)
    idle = {name for name, p in net.named_parameters() if p.grad is None or not p.grad.any()}
    if getattr(net.config, "centre_contrast", False):  # which cancels this bias, so it is judged without centring
        net.model.config = net.config = net.config.model_copy(update={"centre_contrast": False})
        net.zero_grad()
        bias = {"model.contrast.3.bias"}
        return idle - bias | without_gradient(net, samples, labels) & bias
    return idle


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


def trained_on(project, name, planted, overrides=None, count=600):
    """The accuracy and the history. `planted(rng)` gives a sample's offsets and its label."""
    rng, samples = np.random.default_rng(0), []
    encoder = resolve(project.params.values["text"]["dialogue_encoder"], Path(), "").info.as_stored()
    dataset = Dataset("made", "table", "sarcasm", [0, 1], list(ALL), "mask", protocol="fixed")
    with writing_store(project.features / "aligned") as store:
        for n in range(count):
            offsets, label = planted(rng)
            store.add(str(n), sample(rng, offsets))
            samples.append(Sample(str(n), "x", labels={"sarcasm": label}, split="train" if n < count - 200 else "test"))
        store.meta = {
            "dataset": asdict(dataset),
            "params": {"text": {"dialogue_layers": [2]}},
            "encoders": {"text.dialogue_encoder": encoder},
            "bad_clips": [],
            "lengths": {s.id: 1 for s in samples},
        }
    write_manifest(project.features, samples, dataset)
    training = {"epochs": 8, "patience": 8, "batch_size": 32, "lr": 5e-3, "input_dropout": 0, "average_epochs": 0}
    small = {
        f"{name}.dropout": 0,
        f"{name}.lr_scale": 1,
        "cuci.nonverbal_lr": 5e-3,
        "cuci.video_layers": 1,
        "mag.text_lr": 5e-3,
        "model.layers": 1,
        "pcmnet.warmup_epochs": 5,
    }
    project.set({"train": training, "runtime.precision": "fp32"} | small).set(overrides or {}).run("split")
    (job,) = plan(name, project.params, project.workspace, keep_weights=False)
    train_missing([job], name)
    result = result_of(job)
    return np.mean(result.predictions == [s.labels["sarcasm"] for s in samples[-200:]]), result.log.history


@pytest.mark.parametrize("both_sides", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("conflict", CONFLICTS)
@pytest.mark.parametrize("name", ["cuci", "pcmnet"])
def test_learns_a_conflict_only_from_both_its_sides(name, conflict, both_sides, project):
    def planted(rng):
        signs = rng.choice([-1.5, 1.5], 2)
        return dict(zip(CONFLICTS[conflict], signs * [1, both_sides], strict=True)), int(signs[0] != signs[1])

    low, high = (0.9, 1) if both_sides else (0.38, 0.62)
    assert low <= trained_on(project, name, planted)[0] <= high


def in_the_utterance(modality):
    """The context has a signal of the same kind, which says nothing of the label."""

    def planted(rng):
        signs = rng.choice([-1.5, 1.5], 2)
        return {(modality, "context"): signs[0], (modality, "utterance"): signs[1]}, int(signs[1] > 0)

    return planted


COMPARATORS = [name for name in models.names() if name not in ("cuci", "pcmnet")]
READS = {"mag": ALL[1:], "finetuned": ["text"]}


def planted_cases():
    """Each rival gets one modality in every run of the tests, and the others with `-m slow`."""
    for number, name in enumerate(COMPARATORS):
        modalities = READS.get(name, ALL)
        for modality in modalities:
            is_chosen = modality == modalities[number % len(modalities)]
            yield pytest.param(name, modality, marks=() if is_chosen else pytest.mark.slow)


@pytest.mark.parametrize(("name", "modality"), list(planted_cases()))
def test_each_comparator_learns_a_planted_signal(name, modality, project):
    settings = {"misa.width": 16, "finetuned.text_lr": 5e-3}
    assert trained_on(project, name, in_the_utterance(modality), settings)[0] >= 0.9


def test_ps2ris_sarcasm_encoder_learns_only_in_the_first_step():
    for epoch, learning in ((0, {"sarcasm", "detector"}), (1, {"task", "classifier"})):
        net = network("ps2ri")
        net.model.loss(net(batch(net, varied())), targets([0, 1, 1, 0]), epoch, 3).backward()
        assert {name.split(".")[1] for name, p in net.named_parameters() if p.grad is not None} == learning


def test_the_margin_loss_counts_triplets_of_what_is_there():
    vectors = torch.tensor([[[1.0, 0], [0, 1]], [[1, 0], [-1, 0]]])
    present, labels = torch.tensor([[True, True], [True, False]]), torch.tensor([0, 1])
    assert margin_loss(vectors, labels, present, 0.5) == pytest.approx(((0.5 - 0 + 1) + (0.5 - 0 + 0)) / 2)


@pytest.mark.parametrize("name", [name for name in COMPARATORS if "tokens" in models.config_class(name).views])
def test_each_comparator_knows_which_tokens_are_context(name, build):
    net = build(name)
    moved = batch(net, varied())
    before = net(moved).logits
    moved.views["tokens"]["text"].index[:, 2] = 1
    assert not torch.allclose(net(moved).logits, before, atol=1e-6)


def test_the_contrastive_loss_falls_where_there_is_something_to_learn(project):
    always_heard = {"pcmnet.warmup_epochs": 2, "train.modality_dropout": 0}
    _, history = trained_on(project, "pcmnet", in_the_utterance("audio"), always_heard)
    assert history[1]["contrastive_gain"] < 0.2 and history[-1]["contrastive_gain"] > 0.5  # it is at most about log 2
    assert history[-1]["contrast_collapse"] < 0.2


@pytest.mark.parametrize("temperature", [0.07, 1])
def test_the_contrastive_loss_reaches_the_encoders_and_does_not_drown_the_task(temperature):
    net = network("pcmnet", {"pcmnet.temperature": temperature})
    samples = [sample(np.random.default_rng(n)) for n in range(32)]
    targets = Targets(torch.arange(32) % 2, torch.zeros(32), torch.zeros(32))

    def gradient(**weights):
        net.model.config = net.config.model_copy(update=weights)
        loss = net.model.loss(net(batch(net, samples)), targets, epoch=9, epochs=10)
        return torch.cat(
            [part.flatten() for part in torch.autograd.grad(loss, [*net.model.encoders.parameters()])]
        ).norm()

    assert 0.1 < gradient(task_weight=0) / gradient(contrastive_weight=0) < 10
