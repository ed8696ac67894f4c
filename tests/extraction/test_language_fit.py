"""A corpus's language reaches the aligner, and encoders that do not know it are named."""

import pytest

from pipeline.extraction.language_fit import language_warnings, line_warnings
from pipeline.extraction.spoken_forms import as_spoken
from pipeline.messages.errors import DeadpanError
from pipeline.schema.languages import language_code, language_option, sample_languages
from pipeline.schema.sample import Sample

GERMAN = ["Na toll, der Zug hat 21 Minuten Verspätung.", "Das ist ja wieder ganz wunderbar.", "Ich freue mich."]
FRENCH = ["Quelle bonne idée, vraiment.", "Le train est encore en retard ce matin."]
ENGLISH = ["Oh, lovely.", "Seven trains cancelled before breakfast.", "Bravo, maestro."]


def corpus(texts, **columns):
    return [Sample(str(number), text, other_columns=columns) for number, text in enumerate(texts)]


@pytest.fixture
def encoders(tmp_path):
    cards = {"english": "language: en", "many": "language: [multilingual, de, no]", "bare": "license: mit"}
    for name, card in cards.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
        (tmp_path / name / "README.md").write_text(f"---\n{card}\n---\n")
    return {"text.turn_encoder": "english", "text.dialogue_encoder": "many", "audio.aligner": "bare"}


def test_a_language_has_one_code():
    assert {language_code(name) for name in ("de", "DE", "de-AT", "deu", "ger", "German")} == {"de"}
    assert language_code("und") is None and language_option("auto") is None
    with pytest.raises(DeadpanError, match="no language"):
        language_option("Germany")


@pytest.mark.parametrize(("texts", "code"), [(GERMAN, "de"), (FRENCH, "fr"), (ENGLISH, "en"), (["Si."], "en")])
def test_the_language_is_told_from_the_text_unless_a_column_states_it(texts, code):
    assert set(sample_languages(corpus(texts)).values()) == {code}
    assert set(sample_languages(corpus(texts, language="dutch")).values()) == {"nl"}


def test_the_aligner_hears_numbers_in_the_language_of_the_line():
    (sample,) = as_spoken(corpus(["Nur 21 % von 1.200"], language="de"))
    assert [word.text.strip("-") for word in sample.words()] == [
        "Nur",
        "einundzwanzig",
        "",
        "von",
        "eintausendzweihundert",
    ]
    assert as_spoken(corpus(["Only 21 %"]))[0].utterance == "Only 21 %"


def test_encoders_that_do_not_know_the_language_are_named(encoders, tmp_path):
    wrong, unknown = language_warnings(corpus(GERMAN), encoders, tmp_path)
    assert "3 of the 3 samples are in German. text.turn_encoder is english, which knows only English" in wrong
    assert "audio.aligner is bare" in unknown and "Check that it knows German" in unknown
    assert "many, which knows no French" in line_warnings(corpus(FRENCH), encoders, tmp_path)["0"][0]
    assert not language_warnings(corpus(ENGLISH), encoders, tmp_path)
