"""The one rule for what a model has seen: from samples, from their marks, and in the commands that use it."""

import shutil

import pytest

from pipeline.api import DeadpanError, Predictor
from pipeline.schema.checkpoint import TrainingMarks
from pipeline.schema.sample import Sample
from pipeline.splits.seen import already_seen, training_marks
from pipeline.storage.files import digest, read_json, write_json
from pipeline.storage.folds import read_folds
from tests.inference.test_pack import deadpan
from tests.training.test_transfer import SMALL, corpus, rows

LONG = "I just love waiting in the rain"
TRAINED_ON = [
    Sample("1", "Yeah, right.", context=["Look at the printer now.", "It works."]),
    Sample("2", LONG, clip_sha256="a", clip_span=[0, 2]),
    Sample("3", "That is the best news all week. Thanks!"),
    Sample("4", "这真是我今年听到的最好的消息", context=["下雨了"]),
]


@pytest.mark.parametrize(
    ("new", "repeats"),
    [
        (Sample("x", "yeah right", context=["it works"]), "1"),
        (Sample("x", "Yeah, right."), "1"),
        (Sample("x", "Yeah, right.", context=["Yeah, right."]), "1"),
        (Sample("x", "Yeah, right.", context=["Look at the printer now. It works."]), "1"),
        (Sample("x", "Yeah, right.", context=["Turn here?"]), None),
        (Sample("1", "Yeah, right, sure.", context=["Does it work?"]), "1"),
        (Sample("1", "Pass the salt."), None),
        (Sample("x", LONG.upper() + "!", context=["Cold?"]), "2"),
        (Sample("x", "Do you?", context=[LONG]), "2"),
        (Sample("x", "Look at the printer now!"), "1"),
        (Sample("x", "That is the best news all week"), "3"),
        (Sample("x", "这真是我今年听到的最好的消息", context=["怎么了"]), "4"),
        (Sample("x", "Other words", clip_sha256="a", clip_span=[2, 4]), None),
        (Sample("x", "Other words", clip_sha256="a", clip_span=[1.9, 4]), None),
        (Sample("x", "Other words", clip_sha256="a", clip_span=[0.3, 2.4]), "2"),
        (Sample("x", "Other words", clip_sha256="a"), "2"),
    ],
)
def test_samples_and_their_marks_give_one_answer_in_either_direction(new, repeats):
    assert [twin for twin, _ in already_seen([new], TRAINED_ON).values()] == ([repeats] if repeats else [])
    assert bool(already_seen([new], marks=[training_marks(TRAINED_ON)])) == bool(repeats)
    assert list(already_seen(TRAINED_ON, [new])) == ([repeats] if repeats else [])


def test_the_marks_of_release_0_4_cannot_clear_the_short_lines_of_a_copy():
    stored = ["ijustlovewaitingintherain", "thatisthebestnewsallweekthanks", ["yeahright", "itworks"]]
    marks = [TrainingMarks(lines=[digest(mark)[:12] for mark in stored])]
    copy = [Sample(f"c{sample.id}", sample.utterance) for sample in TRAINED_ON[:3]]
    assert list(already_seen(copy, marks=marks)) == ["c1", "c2", "c3"]
    assert already_seen([Sample("new", "Nice one.")], marks=marks) == {}


def test_a_copy_without_contexts_is_seen_by_also_train_evaluate_and_a_pack(project):
    own = rows(0, 20, context=lambda n: f"and {n}")
    own = [row | {"text": row["text"][:7]} for row in own]
    copy = [{"id": f"c{n}", "text": row["text"], "label": row["label"]} for n, row in enumerate(own)]
    corpus(project, "copy", copy)
    corpus(project, "mixed", copy + rows(1, 6))
    project.with_table(own).set(SMALL | {"data.also_train": ["copy"]}).run()
    for fold in read_folds(project.features)[0]:
        assert {s.utterance for s in fold.train}.isdisjoint(s.utterance for s in fold.valid + fold.test)
    project.set({"data.also_train": []}).build()
    deadpan("pack", "pack")
    for source, report in ([], "mixed.json"), (["--from", "pack"], "pack/mixed.json"):
        deadpan("evaluate", "raw/mixed", "--json", *source)
        assert [id_ for id_, _, _ in project.report(f"evaluations/{report}")["left_out"]] == [r["id"] for r in copy]
    assert list(Predictor().seen([Sample("a", own[3]["text"]), Sample("b", "Never said.")])) == ["a"]


def cast(seed, count, speaker="{} {}", show="{}"):
    shows = ("Friends", "Big", "Valley")
    return rows(
        seed,
        count,
        id=lambda n: f"{seed}-{n}",
        show=lambda n: show.format(shows[n % 3]),
        speaker=lambda n: speaker.format(shows[n % 3], n // 6 % 2),
    )


def started_from(project, earlier, protocol):
    corpus(project, "earlier", earlier)
    project.with_table(cast(0, 36)).set(SMALL | {"data.name": "earlier", "train.epochs": 1}).run().train()
    shutil.move(project.workspace.runs, project.folder / "start")
    return project.set({"data.name": "own", "train.init_from": "start", "split.protocol": protocol}).run()


@pytest.mark.parametrize(
    ("earlier", "protocol", "named"),
    [
        (cast(1, 12, show=""), "by_show", "Big 1,Friends 0"),
        (cast(1, 12, speaker="other {} {}"), "speaker_independent", "Friends"),
        (cast(1, 12, show="other {}"), "grouped", "Big 1"),
    ],
)
def test_a_start_that_knows_a_held_out_speaker_or_show_is_refused(project, earlier, protocol, named):
    with pytest.raises(DeadpanError, match=rf"that this split holds out.*leave_out_speakers=\[{named}"):
        started_from(project, earlier, protocol).train()


def test_a_start_on_other_shows_is_allowed_and_declared(project):
    started_from(project, [row for row in cast(1, 24) if row["show"] != "Friends"], "speaker_independent").build()
    deadpan("pack", "pack")
    assert "pre-trained" in (project.folder / "pack" / "README.md").read_text()

    stored = project.folder / "start" / "lmf" / "learned_from.json"
    write_json(stored, {"marks": read_json(stored)["marks"]})  # as release 0.4 wrote it
    with pytest.raises(DeadpanError, match="does not say which speakers and shows"):
        project.train()
    project.set({"split.protocol": "kfold"}).run().train()
    assert Predictor().ensembles["lmf"].info.started_from.dataset == "earlier"
