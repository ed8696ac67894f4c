"""What the trainer does to its samples: weights, dropped modalities, and the size of the batches."""

import numpy as np
import pytest
import torch

from models.common.base import task_loss
from models.common.batch import Targets
from pipeline.messages.errors import DeadpanError
from pipeline.training.cross_validation import overlap_weights, plan
from pipeline.training.missing_inputs import with_modalities_dropped
from pipeline.training.train_params import Train
from tests.networks import ALL, batch, network, sample
from tests.support import table_rows


def test_under_the_weights_a_group_says_nothing_of_the_label():
    groups = np.array(list("aaaaabbbbcc"))
    labels = np.array([1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1])
    weights = overlap_weights(list(groups), labels)
    for group in "ab":
        assert np.average(labels[groups == group], weights=weights[groups == group]) == pytest.approx(labels.mean())
    assert not weights[groups == "c"].any()


def test_a_sample_without_weight_is_not_in_the_loss():
    logits, label = torch.tensor([[0.0, 2], [5, 0]]), torch.tensor([1, 1])
    weighted = task_loss(logits, Targets(label, label, label, None, torch.tensor([2.0, 0])))
    assert weighted == pytest.approx(task_loss(logits[:1], Targets(label[:1], label, label)))


def test_the_weights_reach_the_jobs_unless_the_speaker_decides_the_label(project):
    project.set({"train.balance": ["speaker"], "split.folds": 2, "split.validation": 0.3})
    project.with_table(table_rows(60, speaker=lambda n: "AB"[n % 2 if n % 5 else 0])).run()
    job = plan("lmf", project.params, project.workspace, False)[0]
    assert np.mean(job.train.weights) == pytest.approx(1) and min(job.train.weights) == 0
    project.with_table(table_rows(60, speaker=lambda n: "AB"[n % 2])).run()
    with pytest.raises(DeadpanError, match="speaker decide the label"):
        plan("lmf", project.params, project.workspace, False)


def test_modality_dropout_hits_every_view_alike_and_leaves_one():
    rng = np.random.default_rng(0)
    whole = batch(network("pcmnet"), [sample(rng, absent=ALL[1:] if n < 50 else ()) for n in range(450)])
    views = with_modalities_dropped(whole, 0.25).views
    present = torch.stack([stream.present for stream in views["utterance"].values()], 1)
    assert present.any(1).all() and present[50:].float().mean() == pytest.approx(0.755, abs=0.04)
    assert torch.equal(views["context"]["audio"].present, present[:, 1])


@pytest.mark.parametrize(("samples", "size"), [(24, 4), (200, 10), (700, 32)])
def test_a_small_dataset_gets_smaller_batches(project, samples, size):
    assert project.params[Train].fitted_to(samples).batch_size == size
