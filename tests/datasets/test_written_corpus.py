"""`raw/written` is what its card says: pairs of replies whose form does not give their class away."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from pipeline.datasets.corpora import read_dataset
from pipeline.evaluation.audit import find_shortcuts
from pipeline.reports.shortcut_warnings import as_text
from pipeline.splits.related_groups import related_groups

FOLDER = Path(__file__).parents[2] / "raw" / "written"


def words(text):
    return re.findall(r"[a-z0-9']+", text.lower())


CUES = {  # the features of a line, and the highest AUC that they may reach
    "Number of words": (lambda text: [str(len(words(text)))], 0.56),
    "Number of characters": (lambda text: [str(len(text) // 5)], 0.56),
    "First word": (lambda text: words(text)[:1], 0.56),
    "First two words": (lambda text: [" ".join(words(text)[:2])], 0.7),
    "Punctuation": (lambda text: [f"{text.count(mark)}{mark}" for mark in ".,?!"] + [text[-1]], 0.56),
    "Bag of words": (words, 0.7),
}


@pytest.fixture(scope="module")
def samples():
    return read_dataset(FOLDER, task="sarcasm")[0].samples


def test_each_of_3000_turns_has_a_sarcastic_and_a_plain_reply(samples):
    replies = Counter((*sample.context, sample.labels["sarcasm"]) for sample in samples)
    turns = {turn for turn, _ in replies}
    assert len(turns) >= 3000
    assert replies == {(turn, label): 1 for turn in turns for label in (0, 1)}


def test_no_reply_is_repeated(samples):
    assert len({tuple(words(sample.utterance)) for sample in samples}) == len(samples)


def test_the_replies_to_a_turn_stay_in_one_fold(samples):
    placed = {(*sample.context, group) for sample, group in zip(samples, related_groups(samples), strict=True)}
    assert len(placed) == len(samples) / 2
    assert max(Counter(group for _, group in placed).values()) < 10


def test_check_finds_no_shortcut(samples):
    assert not as_text(find_shortcuts(samples, "sarcasm"), "sarcasm")


@pytest.mark.parametrize("cue", CUES)
def test_a_cue_is_as_weak_as_the_card_says(cue, samples):
    analyzer, limit = CUES[cue]
    features = TfidfVectorizer(analyzer=analyzer).fit_transform([sample.utterance for sample in samples])
    labels = [sample.labels["sarcasm"] for sample in samples]
    turns = np.unique([sample.context[-1] for sample in samples], return_inverse=True)[1]
    folds = GroupKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(LogisticRegression(), features, labels, groups=turns, cv=folds, method="predict_proba")
    auc = roc_auc_score(labels, scores[:, 1])
    assert auc < limit
    stated = re.search(rf"\| {cue} \| ([\d.]+) \|", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert 100 * auc == pytest.approx(float(stated[1]), abs=0.5)
