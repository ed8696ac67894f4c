import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from pipeline.alignment.subwords import NO_WORD, tokenize
from pipeline.benchmarks import plain
from pipeline.encoders.extraction.extractor import Item
from pipeline.encoders.text import bert
from pipeline.runtime.errors import DeadpanError
from pipeline.runtime.runtime_params import Runtime
from tests.encoders import pretrained
from tests.support import DEFAULTS, table_rows

ALBERT = "albert/albert-base-v2"


@pytest.fixture(scope="module", params=[ALBERT, "google-bert/bert-large-uncased"])
def tokenizer(request):
    return AutoTokenizer.from_pretrained(pretrained(request.param).path)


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


def states(texts, precision):
    runtime = DEFAULTS.overridden({"runtime.precision": precision, "runtime.device": "cpu"})[Runtime]
    items = [Item({"context": ["It", "broke."], "words": text.split()}) for text in texts]
    found = bert.extract(items, pretrained(ALBERT), {"layers": [2, 3], "max_tokens": 128}, runtime)
    return next(arrays["states"] for item, (arrays, _) in found if item is items[0])


def test_states_are_the_librarys_and_ignore_batch_mates():
    expected = plain.bert(pretrained(ALBERT).path, [2, 3])("It broke.", "Oh, great.")
    np.testing.assert_allclose(states(["Oh, great."], "fp32"), expected, atol=0.01, rtol=0.01)
    np.testing.assert_array_equal(states(["Oh, great."], "auto"), states(["Oh, great.", "No", "So good " * 9], "auto"))


def test_a_layer_that_the_encoder_lacks(project):
    with pytest.raises(DeadpanError, match=r"layer 9 of .*bert, which has layers 0 to 2"):
        project.with_table(table_rows(2)).set({"text.turn_layers": [9]}).extract()
