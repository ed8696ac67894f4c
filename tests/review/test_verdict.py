"""The sentence that the explain page opens with."""

import numpy as np
import pytest

from pipeline.inference.pages.verdict import Verdict, headline, removal_table
from pipeline.schema.dataset import Dataset

SARCASM = Dataset("own", "table", "sarcasm", [0, 1], ["text", "audio"], "mask")


def verdict(model, sarcastic, removed, label=1):
    return Verdict(model, SARCASM, np.array([[1 - p, p] for p in sarcastic]), removed, label)


@pytest.mark.parametrize(
    ("first", "second", "removed", "sentence"),
    [
        (
            [0.9, 0.8, 0.2],
            [0.3, 0.6, 0.3],
            ["text", "audio"],
            "A says “sarcastic”, which is right; B says “not sarcastic”, which is wrong. "
            "What mattered most was the sound for A, and the words for B.",
        ),
        (
            [0.9, 0.6],
            [0.8, 0.801],
            ["context"],
            "A and B say “sarcastic”, which is right. The context matters to A. The line alone decides for B.",
        ),
        ([0.1], [0.2], [], "A and B say “not sarcastic”, which is wrong."),
    ],
)
def test_the_headline_has_the_answers_whether_they_are_right_and_what_mattered(first, second, removed, sentence):
    assert headline([verdict("A", first, removed), verdict("B", second, removed)]) == sentence


def test_a_card_and_the_table_show_one_probability_and_a_change_adds_up():
    shown = verdict("A", [0.367, 0.374], ["context"], label=None)
    assert (shown.answer, shown.mark, shown.probabilities) == ("not sarcastic", "", ["probability of “sarcastic” 0.37"])
    assert removal_table([shown]).rows == [("Everything", "0.37"), ("Without context", "0.37 (+0.00)")]
