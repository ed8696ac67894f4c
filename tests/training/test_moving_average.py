import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from pipeline.training.optimization import MovingAverage


def test_it_gives_what_torchs_own_average_gives():
    torch.manual_seed(0)
    trained = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.SGD(trained.parameters(), 0.5)
    ours = MovingAverage(trained, 4)
    torchs = AveragedModel(trained, multi_avg_fn=get_ema_multi_avg_fn(0.75))
    for _ in range(5):
        trained(torch.randn(8, 3)).exp().mean().backward()
        optimizer.step()
        ours.update()
        torchs.update_parameters(trained)
    torch.testing.assert_close(ours.network.state_dict(), torchs.module.state_dict(), rtol=0, atol=0)
    assert not torch.equal(ours.network[0].weight, trained[0].weight)
