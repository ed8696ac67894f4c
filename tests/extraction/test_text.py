import shutil

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from pipeline.benchmarks import plain
from pipeline.encoders.text.subwords import NO_WORD, Subwords
from pipeline.extraction.cached import extract
from pipeline.extraction.extractor import Item
from pipeline.extraction.text import TOKEN_STATES
from pipeline.messages.errors import DeadpanError
from tests.support import table_rows
from tests.tiny_encoders import EXACT, FAST, pretrained, recipe

ALBERT = "albert/albert-base-v2"


@pytest.fixture(scope="module", params=[ALBERT, "google-bert/bert-large-uncased"])
def tokenizer(request):
    return AutoTokenizer.from_pretrained(pretrained(request.param).path)


def tokenize(tokenizer, context, utterance, limit):
    return Subwords(tokenizer, limit)(context, utterance)


def spelled(tokenizer, tokens, count):
    pieces = [p.removeprefix("##").lstrip("▁") for p in tokenizer.convert_ids_to_tokens(tokens.ids)]
    return ["".join(p for p, word in zip(pieces, tokens.words, strict=True) if word == n) for n in range(count)]


def test_each_subword_maps_to_its_word(tokenizer):
    tokens = tokenize(tokenizer, ["Well...", "don’t", "--", "OK?"], ["It", "cost", "$1,250", "[SEP]"], 128)
    words = spelled(tokenizer, tokens, 8)
    assert words == ["well...", "don't", "--", "ok?", "it", "cost", "$1,250", "[sep]"]
    first_sep = tokens.ids.index(tokenizer.sep_token_id)
    assert [n for n, word in enumerate(tokens.words) if word == NO_WORD] == [0, first_sep, len(tokens.ids) - 1]
    assert tokens.segments == [0] * (first_sep + 1) + [1] * (len(tokens.ids) - first_sep - 1)


WORDS = st.lists(st.text("abcdeost019.,-'?$", min_size=1, max_size=9), max_size=6)


@given(context=WORDS, utterance=WORDS.filter(len))
def test_subwords_spell_any_words(tokenizer, context, utterance):
    words = context + utterance
    assume("''" not in " ".join(words))  # ALBERT respells it as a double quote
    assert spelled(tokenizer, tokenize(tokenizer, context, utterance, 512), len(words)) == words


@pytest.mark.parametrize(("limit", "kept"), [(9, [0, 1, 2, 3, 4, 5]), (7, [2, 3, 4, 5]), (6, [3, 4, 5]), (5, [3, 4])])
def test_the_oldest_context_goes_first(tokenizer, limit, kept):
    tokens = tokenize(tokenizer, ["one", "two", "three"], ["four", "five", "six"], limit)
    assert [word for word in tokens.words if word != NO_WORD] == kept


def states(texts, runtime):
    items = [Item({"context": ["It", "broke."], "words": text.split()}) for text in texts]
    found = extract(TOKEN_STATES, items, recipe("text.dialogue_encoder", pretrained(ALBERT), runtime, layers=[2, 3]))
    return found[0].arrays["states"]


def test_states_are_the_librarys_and_ignore_batch_mates():
    expected = plain.text(pretrained(ALBERT).path, [2, 3])("It broke.", "Oh, great.")
    np.testing.assert_allclose(states(["Oh, great."], EXACT), expected, atol=0.01, rtol=0.01)
    np.testing.assert_array_equal(states(["Oh, great."], FAST), states(["Oh, great.", "No", "So good " * 9], FAST))


def test_a_layer_that_the_encoder_lacks(project):
    with pytest.raises(DeadpanError, match=r"layer 9 of .*bert, which has layers 0 to 2"):
        project.with_table(table_rows(2)).set({"text.turn_layers": [9]}).extract()


@pytest.mark.parametrize(
    ("param", "depth", "layers"),
    [
        ("text.turn_encoder", 24, [17, 18, 19, 20]),
        ("text.turn_encoder", 12, [9, 10]),
        ("text.turn_encoder", 1, [1]),
        ("text.dialogue_encoder", 12, [9, 10, 11, 12]),
        ("text.dialogue_encoder", 6, [5, 6]),
        ("audio.encoder", 12, [5, 6, 7]),
        ("audio.encoder", 6, [3]),
    ],
)
def test_the_default_layers_follow_the_depth(tiny, param, depth, layers):
    assert recipe(param, tiny[param]).layers(depth) == layers


@pytest.mark.parametrize(("text", "unknown"), [("真 是 太好了", 5), ("so 好 " + "very " * 9, 1), ("how nice", 0)])
def test_the_audit_counts_unknown_tokens(project, capsys, text, unknown):
    rows = table_rows(12, text=text, context="")
    summary = project.with_table(rows).set({"models": ["lmf"], "split.folds": 2}).build().report("summary.md")
    counts = project.report("details.json")["audit"]["unknown_tokens"]
    assert [own["unknown"] for own in counts] == [12 * 2 * unknown] * 2  # a line without context stands in as its own
    for place in (summary, capsys.readouterr().err):
        assert ("100% of the tokens are unknown" in place) == ("tokens are unknown" in place) == (unknown == 5)


def test_a_model_folder_without_its_tokenizer(project, tiny):
    shutil.copytree(tiny["text.turn_encoder"], project.folder / "bare", ignore=shutil.ignore_patterns("tok*", "vocab*"))
    with pytest.raises(DeadpanError, match=r"bare has no tokenizer files.*save_pretrained"):
        project.with_table(table_rows(2)).set({"text.turn_encoder": "bare"}).extract()
