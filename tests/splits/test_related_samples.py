"""No split that deadpan draws puts related samples on two sides, and a supplied one is told what it shares."""

import random
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from pipeline.commands.check import check
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.episodes import to_row, to_samples
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.splits.protocols import make_folds
from pipeline.splits.split_params import Split
from pipeline.storage.folds import read_folds
from pipeline.subtitles.formats import Cue
from tests.support import DEFAULTS, table_rows, write_table

DATASET = Dataset("made", "table", "sarcasm", [0, 1], ["text"], "mask")


def line(rng, words=6):
    return " ".join("".join(rng.choices("abcdefghijklm", k=4)) for _ in range(words))


def dialogues(rng, count=50, turns=6):
    """A row for each turn, and one label a dialogue."""
    labels = [rng.randrange(2) for _ in range(count)]
    return [{"dialogue": d, "text": line(rng), "label": labels[d]} for d in range(count) for _ in range(turns)]


def episode(rng, count=240, context_turns=3):
    """As `deadpan lines` writes it, with one label for each 8 lines."""
    cues = [Cue(start_s=3 * n, end_s=3 * n + 2, text=line(rng), speaker="") for n in range(count)]
    labels = [rng.randrange(2) for _ in range(count)]
    samples = to_samples(Path("episode.mp4"), "e", cues, "subtitles", context_turns)
    return [to_row(sample, Path()) | {"label": labels[n // 8]} for n, sample in enumerate(samples)]


def twice(rng, count=120):
    rows = [{"text": line(rng), "label": rng.randrange(2)} for _ in range(count)]
    return rows + [row | {"text": row["text"].upper() + "!"} for row in rows]


def read(rows, folder):
    return read_dataset(write_table(folder / "data" / "samples.csv", rows))[0].samples


def folds_of(samples, dataset=DATASET, **split):
    return make_folds(samples, dataset, DEFAULTS.overridden({"split": split} if split else {})[Split])


def assert_apart(folds, marks):
    """No two parts of a fold have a mark in common."""
    for fold in folds:
        parts = [{mark for sample in part for mark in marks(sample)} for part in (fold.train, fold.valid, fold.test)]
        assert all(parts) and not any(a & b for a, b in combinations(parts, 2))


def turns(sample):
    return [turn.lower().strip("!") for turn in sample.turns]


def without(rows, *columns):
    return [{name: cell for name, cell in row.items() if name not in columns} for row in rows]


SHAPES = {
    "dialogues": dialogues,
    "long dialogues": lambda rng: dialogues(rng, 7, 30),
    "an episode": episode,
    "an episode, shuffled": lambda rng: rng.sample(episode(rng), 240),
    "an episode as text": lambda rng: without(episode(rng), "clip", "start", "end", "context_start", "context_end"),
    "a short episode": lambda rng: episode(rng, 40),
    "every row twice": twice,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_no_turn_is_on_two_sides_and_each_sample_is_tested_once(shape, seed, tmp_path):
    samples = read(SHAPES[shape](random.Random(seed)), tmp_path)
    folds, split = folds_of(samples, seed=seed)
    assert_apart(folds, turns)
    assert sorted(sample.id for fold in folds for sample in fold.test) == sorted(sample.id for sample in samples)
    assert len(folds) == 5 and split.shared == []
    assert all(len(fold.test) >= len(samples) / 8 and len(fold.train) >= 0.3 * len(samples) for fold in folds)


@pytest.mark.parametrize("header", ["dialogue", "Conversation ID", "scene"])
@pytest.mark.parametrize("context", ["context", "history"])
def test_a_dialogue_stays_whole_though_its_rows_have_contexts_of_their_own(tmp_path, header, context):
    rng = random.Random(0)
    rows = [{header: row.pop("dialogue"), context: line(rng)} | row for row in dialogues(rng)]
    dialogue_of = {row["text"]: row[header] for row in rows}
    assert_apart(folds_of(read(rows, tmp_path))[0], lambda sample: [dialogue_of[sample.utterance]])


def test_a_dialogue_beside_contexts_changes_no_id_and_no_context(tmp_path):
    cells = [(1, "Hi."), (1, ""), (2, "So."), ("", "Well.")]
    rows = table_rows(4, dialogue=lambda n: cells[n][0], context=lambda n: cells[n][1])
    samples = read(without(rows, "id"), tmp_path)
    assert [(sample.id, sample.context) for sample in samples] == [
        ("1", ["Hi."]),
        ("2", []),
        ("3", ["So."]),
        ("4", ["Well."]),
    ]
    assert samples[0].dialogue == samples[1].dialogue != samples[2].dialogue and samples[3].dialogue is None


def test_an_episode_without_contexts_is_cut_into_stretches(tmp_path):
    folds, _ = folds_of(read(episode(random.Random(0), context_turns=0), tmp_path))
    for fold in folds:
        assert set(np.diff(sorted(sample.clip_span[0] for sample in fold.test))) == {3}


def made(count, **fields):
    rng = random.Random(0)
    samples = [Sample(str(n), line(rng), labels={"sarcasm": n // 2 % 2}) for n in range(count)]
    return [replace(sample, **{name: of(n) for name, of in fields.items()}) for n, sample in enumerate(samples)]


@pytest.mark.parametrize(
    "fields",
    [
        {"clip": lambda n: f"{n // 2}.wav"},
        {"clip": lambda n: f"{n}.wav", "clip_sha256": lambda n: str(n // 2)},
        {"clip": lambda n: "a.wav", "clip_span": lambda n: [100 * (n // 2) + n % 2, 100 * (n // 2) + 3]},
        {"utterance": lambda n: f"Oh {n // 2}" + "!" * (n % 2)},
        {"utterance": lambda n: "你说得真对" + chr(0x4E00 + n // 2) + "。" * (n % 2)},
        {"utterance": lambda n: "Sure.", "context": lambda n: [f"Is {n // 2} ready?"]},
        {"utterance": lambda n: "Well, " * (n % 2) + f"that {n // 2} went very well today"},
        {"context": lambda n: [f"we lost all {n // 2} of our keys"]},
    ],
    ids=["path", "bytes", "span", "short line", "unspaced", "reply", "cut anew", "context"],
)
@pytest.mark.parametrize("protocol", ["kfold", "grouped", "speaker_independent"])
def test_pairs_stay_on_one_side(fields, protocol):
    people = {"speaker": lambda n: f"P{n % 23}", "show": lambda n: ("Friends", "B", "C")[n % 23 % 3]}
    folds, _ = folds_of(made(200, **fields, **people), protocol=protocol)
    assert_apart(folds, lambda sample: [int(sample.id) // 2])


def test_one_word_replies_and_fillers_chain_nothing():
    samples = made(60, utterance=lambda n: ("Yeah.", "No!", "What?")[n % 3], clip=lambda n: "none.wav")
    folds, split = folds_of(samples)
    assert [len(fold.test) for fold in folds] == [12] * 5 and split.unused == [0] * 5 and not split.groups


def test_speakers_who_talk_to_each_other_are_held_out_together():
    folds, split = folds_of(
        made(200, speaker=lambda n: f"P{n // 20}{n % 2}", dialogue=lambda n: str(n // 4 + 1)), protocol="grouped"
    )
    assert_apart(folds, lambda sample: [sample.dialogue])
    assert all(len(fold.train) + len(fold.valid) >= 130 for fold in folds) and split.speakers_held_out


def test_two_speakers_of_every_dialogue_cannot_be_held_apart():
    samples = made(40, speaker=lambda n: "AB"[n % 2], dialogue=lambda n: str(n // 4 + 1))
    with pytest.raises(DeadpanError, match=r"shares a dialogue.*split\.protocol=kfold"):
        folds_of(samples, protocol="grouped", folds=2)


def test_a_supplied_split_stays_and_the_verdict_counts_what_it_shares(project):
    rng = random.Random(0)
    lines = [line(rng) for _ in range(53)]
    rows = table_rows(60, text=lambda n: lines[n % 53], split=lambda n: "test" if n >= 40 else "train")
    project.with_table(rows).set({"models": ["lmf"]}).build()
    (fold,) = read_folds(project.features)[0]
    assert (len(fold.train) + len(fold.valid), len(fold.test)) == (40, 20)
    summary = project.report("summary.md")
    assert (
        "The split shares 7 test samples with training"
        in summary[summary.index("## Verdict") : summary.index("## Results")]
    )


def test_one_span_with_two_labels_is_named(project, capsys):
    rows = table_rows(12, clip="a.mp4", start=lambda n: 50 * (n % 11), end=lambda n: 50 * (n % 11) + 2)
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2}).build()
    named = "the same clip or span, with different sarcasm labels: s0 (0) and s11 (1)."
    capsys.readouterr()
    check(project.raw / "own", "auto", "sarcasm", Reading(), quick=True, as_json=False)
    assert named in project.report("summary.md") and named in capsys.readouterr().err


@pytest.mark.parametrize("shape", ["dialogues", "an episode", pytest.param("every row twice", marks=pytest.mark.slow)])
def test_random_labels_win_nothing_and_a_planted_signal_is_found(project, shape):
    rows = SHAPES[shape](random.Random(1))
    project.with_table(rows).set({"models": ["cuci"], "train.epochs": 4, "train.lr": 2e-3}).build()
    details = project.report("details.json")
    assert not details["verdict"]["cuci"]["beats"]
    assert all(own["overall"]["accuracy"][1] < 52 for own in details["systems"].values() if "svm" not in own)
    assert "related ones are resampled together" in project.report("summary.md")
    planted = [row | {"text": row["text"] + (" zzz zzz", " 777 777")[row["label"]]} for row in rows]
    metrics = project.with_table(planted).build().report("metrics.json")
    assert metrics["cuci"]["auc"] > 90 and metrics["probe_text"]["auc"] > 90


def test_a_dialogue_that_is_named_once_beside_contexts_takes_the_rows_below(tmp_path):
    samples = read(table_rows(6, dialogue=lambda n: "" if n % 3 else n, context=lambda n: f"Turn {n}."), tmp_path)
    assert [sample.dialogue.rpartition("/")[2] for sample in samples] == [*"000333"]
