"""A model says what is drawn of it."""

import numpy as np
import pytest

from models.common.plots import HeldOut, Note, OneSample, Plot
from pipeline.messages.errors import DeadpanError
from pipeline.reports.model_plots import as_blocks, held_out_findings, sample_findings

SARCASM = np.array([0, 0, 1, 1.0])


def held_out(values, **settings):
    labels = {"sincere": SARCASM == 0, "sarcastic": SARCASM == 1}
    return HeldOut(
        values=values, labels=labels, sarcasm=SARCASM, valence=SARCASM, modalities=["text"], settings=[settings]
    )


@pytest.fixture
def model_with(tmp_path, monkeypatch):
    """Writes a model's package, with this `analyses.py`."""

    def write(analyses):
        (tmp_path / tmp_path.name).mkdir()
        (tmp_path / tmp_path.name / "__init__.py").touch()
        if analyses:
            (tmp_path / tmp_path.name / "analyses.py").write_text(analyses)
        monkeypatch.syspath_prepend(tmp_path)
        return tmp_path.name

    return write


def test_without_analyses_every_value_is_drawn_by_class(model_with):
    values = {"gate": np.array([0.1, np.nan, 0.8, 0.9]), "heads": np.arange(8.0).reshape(4, 2)}
    gate, heads = held_out_findings(model_with(""), held_out(values | {"unused": np.full(4, np.nan)}))
    assert {name: list(group) for name, group in gate.panels[0].groups.items()} == {
        "sincere": [0.1],
        "sarcastic": [0.8, 0.9],
    }
    assert list(heads.panels[0].series["sarcastic"]) == [5, 6]
    for figure in as_blocks([gate, heads], "Mine"):
        assert figure.caption.startswith("Mine: ") and "sarcastic" in figure.svg
        assert not figure.drawing.axes[0].get_title()


def test_a_users_function_takes_the_place_of_the_default(model_with):
    package = model_with(
        "from models.common.plots import Note\nheld_out = lambda samples: [Note(str(samples.sarcasm.sum()))]"
    )
    assert held_out_findings(package, held_out({"gate": SARCASM})) == [Note("2.0")]
    sample = OneSample(values={"gate": np.array(0.25)}, internals={}, modalities=["text"], lengths={}, words=[])
    (table,) = as_blocks(sample_findings(package, sample))
    assert (table.header, table.rows) == (["", "gate"], [["Value", "0.25"]])


def test_a_wrong_answer_names_the_file(model_with):
    with pytest.raises(DeadpanError, match=r"held_out in .*/analyses\.py returned None\. Return a list of Plot"):
        held_out_findings(model_with("def held_out(samples): pass"), held_out({}))


@pytest.mark.parametrize(("prior_weight", "kind"), [(0, Plot), (0.1, Note)])
def test_routing_that_was_taught_the_label_is_not_drawn(prior_weight, kind):
    (finding,) = held_out_findings("models.cuci", held_out({"routing_audio": np.eye(4)}, prior_weight=prior_weight))
    assert isinstance(finding, kind)


def test_a_words_contradiction_is_the_mean_over_its_tokens_without_padding():
    matrix = np.array([[1, 1, 9], [0, 2, 9], [2, 2, 9.0]])
    sample = OneSample(
        values={"fusion_atomic": np.array(1.0)},
        internals={"contradiction_audio": matrix, "contradiction_video": matrix},
        modalities=["text", "audio", "video"],
        lengths={"utterance.audio": 2, "utterance.video": 0},
        words=[("oh", np.array([0])), ("great", np.array([1, 2]))],
    )
    (lines,) = sample_findings("models.pcmnet", sample)[-1].panels
    assert {name: list(values) for name, values in lines.series.items()} == {"with the voice": [1, 1.5]}
