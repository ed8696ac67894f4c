"""`deadpan delivery` on speech with a planted label."""

import csv
import json

import numpy as np
import pytest
from scipy.io import wavfile

from tests.delivery.synthetic import RATE, speech
from tests.support import invoke, table_rows

PARTS = ("pitch", "loudness", "timing")


@pytest.fixture(autouse=True)
def praat():
    pytest.importorskip("parselmouth")


def with_speech(project, planted, label=lambda n: n // 3 % 2, count=48, pitches_hz=(105, 150, 210), **columns):
    """Three speakers say lines of four words. Those whose label is not 0 are said with the `planted` change."""
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["ma", "no", "lee", "ruh", "voo", "ga", "di"], 4)) + f"{n}" for n in range(count)]
    rows = table_rows(count, text=texts.__getitem__, label=label, **({"speaker": lambda n: "ABC"[n % 3]} | columns))
    project.with_table(rows).set({"data.modalities": ["text", "audio"], "split.folds": 3, "models": ["cuci"]})
    for n in range(count):
        wave = speech(rng, pitches_hz[n % 3], **(planted if label(n) else {}))
        wavfile.write(project.raw / "own" / f"s{n}.wav", RATE, wave)
    return project.set({"audio.trim_to_speech": False})


def delivery(*options):
    result = invoke(["delivery", "--json", *options], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("planted", "part", "measure", "size"),
    [
        ({"semitones": 4}, "pitch", "pitch_level", 4),
        ({"decibels": 8}, "loudness", "loudness_level", 8),
        ({"stress_db": 12}, "loudness", "loudness_peak", 11),
        ({"pause_s": 0.35}, "timing", "pause_s", 0.38),
    ],
)
def test_a_planted_label_is_put_down_to_its_part(project, planted, part, measure, size):
    with_speech(project, planted).run()
    found = delivery()
    assert [name for name in PARTS if found[name]["low"] > 0] == [part]
    assert found["voice"]["low"] > 0 and "face" not in found and "context" not in found
    effect = next(effect for effect in found["effects"] if effect["measure"] == measure)
    assert effect["difference"][0] == pytest.approx(size, rel=0.2) and effect["p_holm"] < 0.001


@pytest.mark.draws
def test_the_page_the_tables_and_the_rows_for_a_paper(project):
    with_speech(project, {}, label=lambda n: int(n % 3 == 0), speaker=lambda n: ["=A<b>", "B", "C"][n % 3]).run()
    printed = invoke(["delivery"], catch_exceptions=False).stdout
    assert "The voice shows no gain of its own" in printed and "another line's adds" in printed
    assert "The audio features name the speaker" in printed
    folder = project.reports / "delivery" / "own_sarcasm"
    assert "<svg" in (folder / "index.html").read_text() and (folder / "gains.pdf").read_bytes().startswith(b"%PDF")
    lines = list(csv.DictReader((folder / "lines.csv").open()))
    of_a = [line for line in lines if line["speaker"] == "'=A<b>"]
    assert np.mean([float(line["pitch_level"]) for line in of_a]) == pytest.approx(12 * np.log2(1.05), abs=0.6)
    assert np.mean([float(line["pitch_level_relative"]) for line in of_a]) == pytest.approx(0, abs=0.01)

    rows = [{"system": "probe", "variant": variant} for variant in ("words", "voice", "voice swapped")]
    table = {"columns": {"Own": str(folder / "rows.json")}, "reference": "words", "caption": "Delivery", "rows": rows}
    (project.folder / "paper.yaml").write_text(json.dumps({"delivery": table}))
    invoke(["paper"], catch_exceptions=False)
    scores = list(csv.DictReader((project.reports / "tables" / "delivery.csv").open()))
    voice = json.loads((folder / "delivery.json").read_text())["voice"]
    gain = next(csv.DictReader((folder / "gains.csv").open()))
    assert (gain["input"], gain["comparison"], float(gain["high"])) == ("voice", "beyond_swap", voice["high"])
    assert [float(row["mean"]) for row in scores[1:]] == [voice["auc"], voice["auc_swapped"]]


def test_resynthesis_takes_away_the_planted_part_from_the_probe_and_a_model(project):
    with_speech(project, {"semitones": 6}, pitches_hz=(120, 125, 130))
    project.set({"audio.encoder": "prosody", "split.folds": 2})
    project.set({"train": {"epochs": 12, "lr": 0.003, "min_batches": 2}, "cuci.nonverbal_lr": 0.01}).run().train()
    found = delivery("--resynthesis")
    lost = found["systems"]["probe"]["lost"]
    assert [name for name, loss in lost.items() if loss["low"] > 0] == ["flat_pitch"]
    model = found["systems"]["cuci"]
    assert model["findings"]["voice"]["gain"] > 15 and model["lost"]["flat_pitch"]["gain"] > 15

    entries = project.entries("resynthesis")
    entries[0].unlink()
    written = [entry.stat().st_ino for entry in entries[1:]]
    assert delivery("--resynthesis", "--probe-only")["systems"] == {"probe": found["systems"]["probe"]}
    assert [entry.stat().st_ino for entry in entries[1:]] == written and entries[0].exists()

    (folder,) = (project.folder / "reports" / "delivery").iterdir()
    assert (folder / "resynthesis.tex").exists()
    (folder / "notes.txt").write_text("mine")
    delivery("--probe-only")
    assert not (folder / "resynthesis.tex").exists() and (folder / "notes.txt").exists()


def test_dialogues_with_pictures_for_each_model(demo, tmp_path):
    found = delivery("--out", str(tmp_path))
    assert list(found["systems"]) == ["probe", "cuci", "pcmnet"]
    assert {"voice", "face", "context", "all"} <= set(found) & set(found["systems"]["pcmnet"]["findings"])
    reported = demo.report("details.json")["systems"]["cuci"]["overall"]["auc"][0]
    assert found["systems"]["cuci"]["findings"]["all"]["auc"] == pytest.approx(reported, abs=3)


def test_lines_without_names_get_a_caveat_and_lines_without_clips_an_error(project):
    with_speech(project, {}, count=12, speaker="").set({"split.folds": 2}).run()
    assert "can still be identity" in invoke(["delivery"]).stderr
    project.set({"data.modalities": ["text"]}).run()
    assert "only the lines' words" in str(invoke(["delivery"]).exception)
    assert "cannot be resynthesised" in str(invoke(["delivery", "--resynthesis"]).exception)
