import pytest

from pipeline.commands.preset import experiment, read_preset
from pipeline.config.params import flatten, parse_overrides
from pipeline.messages.errors import DeadpanError
from tests.support import ROOT, invoke


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/presets/*.yaml")), ids=lambda path: path.stem)
def test_a_preset_is_valid_and_the_users_settings_win(project, path):
    arguments = experiment(str(path), ["train.batch_size=7", "data.name=my data"])
    wanted = flatten(read_preset(str(path)).params) | {"train.batch_size": 7, "data.name": "my data"}
    assert arguments[:3] == ["exp", "run", "-S"] and parse_overrides(arguments[3::2]) == wanted


def test_what_is_wrong_is_named_before_dvc_runs(project):
    project.with_demo()
    with pytest.raises(DeadpanError, match=r"no preset 'paper'.*cuci_paper"):
        invoke(["preset", "paper"], catch_exceptions=False)
    with pytest.raises(DeadpanError, match=r"train\.epochs is 0"):
        invoke(["preset", "wide", "-S", "train.epochs=0"], catch_exceptions=False)
