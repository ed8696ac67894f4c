"""File formats, the audit of what predicts the label, and the metric that a shortcut cannot earn."""

import json
import wave

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from pipeline.commands.check import check
from pipeline.datasets.read_options import Reading
from pipeline.evaluation.audit import find_shortcuts
from pipeline.evaluation.report_params import check_columns
from pipeline.media.probing import read_format
from pipeline.messages.errors import DeadpanError
from pipeline.reports.shortcut_warnings import as_text
from pipeline.schema.sample import Sample
from pipeline.storage.manifest import FORMAT_FIELDS, read_manifest
from tests.support import make_clip, table_rows


def write_noise(path, rate, seed=0, channels=1):
    """Half a second of faint noise, with a whistle at 6 kHz where the sample rate can hold it."""
    whistle = 9000 * np.sin(2 * np.pi * 6000 * np.arange(rate // 2) / rate) * (rate > 12000)
    samples = whistle + np.random.default_rng(seed).integers(-500, 500, rate // 2)
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.repeat(channels).astype("<i2").tobytes())
    return path


def test_formats_are_read_from_the_files(tmp_path):
    def fields(path):
        return list(read_format(path)[0].values())

    assert fields(make_clip(tmp_path / "a.mp4")) == ["mp4", "aac", 16000, 1, "h264", "64x48", 12]
    assert fields(make_clip(tmp_path / "a.webm", wave=np.zeros(0)))[:6] == ["webm", None, None, None, "vp8", "64x48"]
    assert fields(write_noise(tmp_path / "a.wav", 44100, channels=2)) == ["wav", "pcm_s16le", 44100, 2, *[None] * 3]
    assert read_format(tmp_path / "a.wav")[1] == 0.5


@pytest.fixture
def leaky(project):
    """Four in five clips have the sample rate of their class. Nothing else tells the label."""
    project.with_table(table_rows(200, text="a line", speaker=lambda n: "AB"[n // 2 % 2]))
    for n in range(200):
        write_noise(project.raw / "own" / f"s{n}.wav", (16000, 8000)[(n + (n % 20 < 4)) % 2], seed=n)
    return project


@pytest.mark.draws
def test_a_sample_rate_is_named_and_earns_no_matched_auc(leaky, capsys):
    training = {"epochs": 6, "lr": 5e-3, "input_dropout": 0}
    leaky.set({"data.modalities": ["audio"], "models": ["lmf"], "split.folds": 2, "train": training}).build()
    metrics, details, summary = (leaky.report(name) for name in ("metrics.json", "details.json", "summary.md"))
    assert (metrics["format_only"]["accuracy"], metrics["format_only"]["auc_matched"]) == (80, 50)
    for system in ("lmf", "probe_audio"):
        _, low, high = details["systems"][system]["overall"]["auc_matched"]
        assert metrics[system]["auc"] > 72 and abs(metrics[system]["auc_matched"] - 50) < 15 and low < 50 < high
    assert [each["property"] for each in details["audit"]["shortcuts"] if each["linked"]] == ["sample rate"]
    sentence = (
        "The file format (sample rate) predicts the label: 80% of the 100 samples whose sample rate is 8000 Hz are "
        "sarcastic, against 20% of the 100 with 16000 Hz."
    )
    top = summary[: summary.index("## Results")]
    assert sentence in top and "LMF does not beat the baselines" in top and "may come from a shortcut" in top
    assert "with the same speaker and file format, it orders" in top  # the table names no show
    assert "![" not in summary and "(plots/shortcuts.svg)" in leaky.report("full.md")
    assert "8000 Hz (100)" in leaky.report("plots/shortcuts.svg")

    capsys.readouterr()
    check(leaky.raw / "own", "auto", "sarcasm", Reading(), quick=False, as_json=False)
    printed = capsys.readouterr().out
    assert sentence in printed and "8000 Hz          100    80% |################    |" in printed
    check(leaky.raw / "own", "auto", "sarcasm", Reading(), quick=False, as_json=True)
    printed = capsys.readouterr()
    first = json.loads(printed.out.splitlines()[0])
    assert sentence in printed.err and (first["clip"], first["clip_format"]["sample_rate"]) == ("s0.wav", 8000)


def test_the_strongest_finding_is_the_first_row_of_the_table(project):
    """The label follows from two fields of the format together, and from the speaker more than from either alone."""
    rows = table_rows(240, label=lambda n: int(n % 4 == 0), speaker=lambda n: "AB"[n % 4 == 0 or n % 12 in (1, 2)])
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2})
    for n in range(240):
        wave = np.ones((800, 1 + n // 2 % 2), np.int16)
        wavfile.write(project.raw / "own" / f"s{n}.wav", (16000, 8000)[n % 2], wave)
    explained = {
        test["property"]: test["explained"] for test in project.build().report("details.json")["audit"]["shortcuts"]
    }
    assert explained["format as a whole"] == 100 > explained["speaker"] > explained["sample rate"]
    finding = project.report("index.html").split("strongest finding")[1].split("</p>")[0]
    assert "The file format" in finding and "explains 100%" in finding


def test_a_text_only_run_still_knows_the_formats(leaky):
    table = pd.read_parquet(leaky.run("ingest").features / "samples.parquet")
    assert table.clip_format[4]["sample_rate"] == 16000 and table.clip_sha256.isna().all()


def test_a_dataset_without_a_link_gets_no_warning(project, capsys):
    project.with_table(table_rows(40, speaker=lambda n: "AB"[n // 2 % 2])).set({"models": ["lmf"], "split.folds": 2})
    for n in range(40):
        write_noise(project.raw / "own" / f"s{n}.wav", (16000, 8000)[n // 4 % 2])
    check(project.build().raw / "own", "auto", "sarcasm", Reading(), quick=False, as_json=False)
    assert "predicts" not in "".join(capsys.readouterr()) + project.report("summary.md")
    assert not (project.reports / "plots" / "shortcuts.svg").exists()


def test_check_says_which_of_several_labels_is_given_away(tmp_path, capsys):
    rows = [
        f"line {n},{'AB'[n % 2]},{('joy', 'fear')[n % 2]},{('positive', 'negative')[n // 2 % 2]}" for n in range(60)
    ]
    (tmp_path / "lines.csv").write_text("\n".join(["text,speaker,emotion,sentiment", *rows]))
    check(tmp_path, "auto", "sarcasm", Reading(), quick=False, as_json=False)
    warnings = [line for line in capsys.readouterr().out.splitlines() if "predicts the label" in line]
    assert [line.split(": ")[:2] for line in warnings] == [["emotion", "The speaker predicts the label"]]


def random_samples(rng, count, label):
    def clip_format():
        return dict.fromkeys(FORMAT_FIELDS) | {"sample_rate": rng.choice([1, 2]), "frame_size": rng.choice([*"abcde"])}

    samples = [
        Sample(str(n), "a " * rng.integers(1, 20), f"P{rng.integers(count // 3)}", show=rng.choice([*"XYZ"]))
        for n in range(count)
    ]
    for sample in samples:
        sample.clip_format, sample.context_clip_format, sample.clip_s = clip_format(), clip_format(), rng.random()
        sample.labels["task"] = label(sample)
    return samples


def linked(samples):
    return [test.name for test in find_shortcuts(samples, "task") if test.linked]


def test_false_alarms_are_rare():
    rng = np.random.default_rng(0)
    labels = [lambda _: int(rng.random() < 0.2), lambda _: str(rng.integers(4)), lambda _: rng.standard_normal()]
    assert sum(bool(linked(random_samples(rng, 45, label))) for label in labels * 10) <= 1


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("speaker", lambda s: int(s.speaker[1:]) % 2),
        ("show", lambda s: s.show.lower()),
        ("number of words", lambda s: float(len(s.utterance))),
        ("duration", lambda s: int(0.25 < s.clip_s < 0.75)),
        ("context clip sample rate", lambda s: int(s.context_clip_format["sample_rate"]) - 1),
        ("format as a whole", lambda s: (ord(s.clip_format["frame_size"]) + int(s.clip_format["sample_rate"])) % 2),
    ],
)
def test_each_kind_of_link_is_found_for_each_kind_of_label(name, label):
    samples = random_samples(np.random.default_rng(1), 150, label)
    (text,) = as_text(find_shortcuts(samples, "task"), "task")
    assert linked(samples)[0] == name and f"whose {name} is" in text


def test_a_missing_clip_can_give_the_label_away():
    samples = random_samples(np.random.default_rng(2), 60, lambda s: int(s.id) % 2)
    for sample in samples[:40:2]:
        sample.clip_format = sample.clip_s = None
    assert linked(samples) == ["clip presence"]


def test_scores_by_the_users_own_columns(project):
    columns = {"Genre <b>": lambda n: ("News", "Talk", "talk ")[n % 3], "take": lambda n: n // 2, "note": lambda n: n}
    columns["subset"] = lambda n: "xy"[n < 10]
    project.with_table(table_rows(60, **columns)).set({"models": ["lmf"], "split.folds": 2, "report.by": ["Take"]})
    found = project.build().report("details.json")["systems"]["lmf"]["by"]
    table = pd.read_csv(project.reports / "predictions.csv").query("model == 'lmf'")
    news = table[table.id.str[1:].astype(int) % 3 == 0]
    assert found["genre_b"]["news"]["accuracy"] == pytest.approx(100 * (news.label == news.prediction).mean())
    assert (found["genre_b"]["talk"]["n"], len(found["take"]), "note" in found) == (40, 30, False)
    assert all(row in project.report("full.md") for row in ("| news | 20 |", "| y | 10 |"))
    with pytest.raises(DeadpanError, match=r"report\.by names mood.*Choose from genre_b, take, note"):
        check_columns(project.params.overridden({"report.by": ["mood"]}), *read_manifest(project.features))


def test_mustards_sample_rate(project, real_data):
    (project.raw / "real").symlink_to(real_data / "mustard_audio")
    samples, _ = read_manifest(project.set({"data.name": "real", "data.modalities": ["text"]}).run("ingest").features)
    rate = next(each for each in find_shortcuts(samples, "sarcasm") if each.name == "sample rate")
    assert [(group.value, group.n) for group in rate.groups] == [("44100 Hz", 198), ("48000 Hz", 483)]
