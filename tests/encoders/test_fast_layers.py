"""The layers that take a shorter way on a CPU give what the library's own give."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from models.common.layers import Bidirectional
from pipeline.encoders.fast import tuned_or_plain
from pipeline.runtime.batching import Engine
from tests.tiny_encoders import recipe


def with_gradients(result, *inputs):
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return [result, *torch.autograd.grad((result * weights).sum(), inputs)]


@pytest.mark.parametrize("lengths", [[1], [9, 4, 1], [40, 40]])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_gru_gives_the_states_and_gradients_of_torchs_packed_one(lengths, rounded):
    torch.manual_seed(0)
    own, packed = Bidirectional(nn.GRU, 5, 3), nn.GRU(5, 3, batch_first=True, bidirectional=True)
    packed.load_state_dict(dict(zip(packed.state_dict(), own.parameters(), strict=True)))
    x = torch.randn(len(lengths), max(lengths), 5, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=rounded):
        found = own(x, torch.arange(max(lengths)) < torch.tensor(lengths)[:, None])
    due, _ = pad_packed_sequence(packed(pack_padded_sequence(x, lengths, batch_first=True))[0], batch_first=True)
    torch.testing.assert_close(
        with_gradients(found, x, *own.parameters()), with_gradients(due, x, *packed.parameters()), atol=1e-4, rtol=1e-4
    )


def test_a_tuned_path_is_checked_once_for_a_machine_and_its_libraries(tiny, monkeypatch):
    asked = recipe("vision.encoder", tiny["vision.encoder"])
    probes = []

    def checks():
        probes.clear()
        tuned_or_plain(
            asked, Engine(asked.runtime), lambda *_: 0, lambda *_: 1, lambda own: probes.append(own) or [1.0]
        )
        return probes

    assert checks() == [0, 1] and checks() == []
    monkeypatch.setattr("pipeline.provenance.code._version", lambda name: "99.0")
    assert checks() == [0, 1]
