"""From an episode and its subtitles to a table, and to predictions."""

import json
import shutil
import subprocess

import av
import numpy as np
import pandas as pd
import pytest
from pympi import Eaf

from pipeline.api import Cut, Predictor, Query
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.episodes import SubtitleSource, find_cues
from pipeline.media.sound import read_sound
from pipeline.messages.errors import DeadpanError
from pipeline.subtitles.formats import Cue
from pipeline.subtitles.spoken import spoken_lines
from tests.media_files import write_media
from tests.support import DEMO, invoke, make_clip, tone, write_table
from tests.tiny_encoders import pretrained

SRT = """1
00:00:00,500 --> 00:00:01,500
ANN: The café
is <i>shut</i>.

2
00:00:01,600 --> 00:00:01,900
[laughter]

3
00:00:02,000 --> 00:00:03,250
{\\an8}BO: =Tea & cake | no?

4
00:00:03,500 --> 00:00:04,500
(sighs) Lovely.
"""
VTT = """WEBVTT - made today

NOTE first

opening
00:00.500 --> 00:01.500 align:start
<v Ann>The café
is <c.loud>shut</c>.</v>

NOTE a remark

second
00:02.000 --> 00:03.250
<v.soft Bo>=Tea &amp; cake | no?

00:00:03.500 --> 00:00:04.500
<00:00:03.600>Lovely.
"""
ASS = """[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname
Style: Default,Arial

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:03.50,0:00:04.50,Default,,0,0,0,,Lovely.
Dialogue: 0,0:00:00.50,0:00:01.50,Default,Ann,0,0,0,,The café\\Nis {\\i1}shut{\\i0}.
Dialogue: 1,0:00:00.50,0:00:01.50,Default,Ann,0,0,0,,{\\bord3}The café\\Nis shut.
Comment: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,check this
Dialogue: 0,0:00:02.00,0:00:03.25,Default,Bo,0,0,0,,=Tea & cake | no?
"""
LINES = [(0.5, 1.5, "The café is shut.", "ANN"), (2, 3.25, "=Tea & cake | no?", "BO"), (3.5, 4.5, "Lovely.", "")]
WHISPER = ["--whisper", "openai/whisper-tiny"]


def run(*arguments):
    return invoke(list(map(str, arguments)), catch_exceptions=False)


def lines_of(video, **choice):
    lines = spoken_lines(find_cues(video, SubtitleSource(**choice), [])[0], 5, "", [])
    return [(line.start_s, line.end_s, line.text, line.speaker.upper()) for line in lines]


def with_tracks(folder, tracks, suffix=".srt"):
    """`tracks` are (text, language, disposition)."""
    for number, (text, _, _) in enumerate(tracks):
        (folder / f"{number}{suffix}").write_text(text)

    def describe(file):
        for stream, (_, language, disposition) in zip(file.streams.subtitles, tracks, strict=True):
            stream.metadata["language"], stream.disposition = language, disposition

    files = [folder / f"{number}{suffix}" for number in range(len(tracks))]
    return write_media(
        folder / "e.mkv", [tone(5)], range(50), codecs=("libx264", "flac"), adjust=describe, subtitles=files
    )


@pytest.fixture
def episode(tmp_path):
    (tmp_path / "e 1.en.srt").write_text(SRT)
    return make_clip(tmp_path / "e 1.mkv", 5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.srt", SRT.encode()),
        ("E.SRT", SRT.replace("\n", "\r\n").encode("cp1252")),
        ("e.eng.srt", SRT.replace("\n", "\r").encode("utf-16")),
        ("e.vtt", VTT.encode("utf-8-sig")),
        ("e.ass", ASS.encode()),
    ],
)
def test_every_kind_of_subtitle_file_gives_the_same_lines(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert lines_of(tmp_path / "e.mkv") == LINES


@pytest.mark.parametrize(("suffix", "text"), [(".srt", SRT), (".ass", ASS)])
def test_an_embedded_track(tmp_path, suffix, text):
    assert lines_of(with_tracks(tmp_path, [(text, "und", 0)], suffix)) == LINES


def test_the_whole_english_track_is_taken_unless_another_is_named(tmp_path):
    other, flags = SRT.replace("Lovely", "Toll"), av.stream.Disposition
    video = with_tracks(tmp_path, [(other, "ger", flags.default), (other, "eng", flags.forced), (SRT, "eng", 0)])
    assert lines_of(video) == LINES and lines_of(video, track="ger") == lines_of(video, track="2") != LINES
    with pytest.raises(DeadpanError, match=r"no subtitle track 'fre'; its tracks are: 1 \(ger\), 2 \(eng\)"):
        lines_of(video, track="fre")
    with pytest.raises(DeadpanError, match=r"several subtitle tracks.*--track"):
        lines_of(with_tracks(tmp_path, [(other, "ger", 0), (other, "fre", 0)]))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"e.de.srt": SRT, "e.fr.srt": SRT}, r"several subtitle files: e\.de\.srt, e\.fr\.srt"),
        ({"e.srt": "Hello"}, r"e\.srt cannot be read as subtitles"),
        ({"e.srt": SRT.replace("00:00:03,500", "3.5")}, r"cannot read the times '3\.5 --> 00:00:04,500'"),
        ({"e.srt": SRT.replace("00:00:00,500", "0.5")}, r"cannot read the times '0\.5 --> 00:00:01,500'"),
    ],
)
def test_subtitles_that_are_in_doubt_are_refused(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(DeadpanError, match=message):
        lines_of(tmp_path / "e.mkv")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("- Yes.\n- No, never ok", [("", "Yes.", 0, 1), ("", "No, never ok", 1, 4)]),
        ("ANN: Hi\nDR. BO (on phone): Ho", [("ANN", "Hi", 0, 2), ("DR. BO", "Ho", 2, 4)]),
        ("- (laughs)\n- Look: it is (nearly)\n-5 out", [("", "Look: it is (nearly) -5 out", 0, 4)]),
        ("[door\nslams] Oh. (groans)", [("", "Oh.", 0, 4)]),
        ("♪ la la ♪", []),
    ],
)
def test_what_is_said_in_a_cue(text, lines):
    found = spoken_lines([Cue(0, 4, text)], 9, "", [])
    assert [(line.speaker, line.text, line.start_s, line.end_s) for line in found] == lines


def test_cues_that_are_left_out_are_counted():
    cues, notes = [Cue(1, 1, "a"), Cue(2, 3, "[bang]"), Cue(4, 7, "c"), Cue(8, 9, "d")], []
    assert spoken_lines(cues, 5, "e.srt", notes) == [Cue(4, 5, "c", directions=("[bang]",))]
    assert [note.count("1 words") for note in notes] == [1, 1, 1]


def test_the_table_is_a_dataset_once_it_is_labelled_and_is_never_overwritten(episode):
    table = episode.parent / "tables" / "out.csv"
    assert "3 lines" in run("lines", episode, "-o", table).stdout
    rows = pd.read_csv(table, encoding="utf-8-sig")
    assert rows.text[1].startswith("'=") and rows.label.isna().all()
    rows.assign(label=[0, 1, 1]).to_csv(table, index=False, sep=";", decimal=",")
    samples = read_dataset(table)[0].samples
    assert [(*sample.clip_span, sample.utterance, sample.speaker) for sample in samples] == LINES
    assert (samples[2].context, samples[2].context_speakers) == ([LINES[0][2], LINES[1][2]], ["ANN", "BO"])
    assert samples[2].context_cuts == [Cut("../e 1.mkv", [0.5, 1.5]), Cut("../e 1.mkv", [2, 3.25])]
    assert samples[1].context == [LINES[0][2]] and samples[1].context_clip_span == [0.5, 1.5]
    with pytest.raises(DeadpanError, match="may hold your labels"):
        run("lines", episode, "-o", table)


def test_an_episode_its_table_and_the_api_give_the_same_predictions(demo, episode):
    run("lines", episode.parent)
    page = episode.with_name("page.html")
    direct = run("predict", episode, "--json", "-o", page).stdout
    assert direct == run("predict", episode.with_name("lines.csv"), "--json").stdout
    predictions = list(map(json.loads, direct.splitlines()))
    assert [(own["start"], own["end"], own["text"]) for own in predictions] == [line[:3] for line in LINES]
    earlier = {"context": [LINES[0][2]], "context_speakers": ["ANN"], "context_cuts": [Cut(str(episode), [0.5, 1.5])]}
    (alone,) = Predictor().predict_many([Query(episode, LINES[1][2], "BO", start=2, end=3.25, **earlier)])
    assert alone.models["cuci"].probability == pytest.approx(predictions[1]["models"]["cuci"]["probability"])
    assert page.read_text().count("<rect") == 6


def test_a_table_to_predict_finds_its_clips_as_ingest_does(demo, tmp_path):
    for seed, name in enumerate(["a", "a_c"]):
        make_clip(tmp_path / f"{name}.mp4", seed=seed)
    table = write_table(tmp_path / "s.csv", [{"id": "a", "Sentence": "Oh, good.", "context": "It broke."}])
    expected = Predictor().predict(
        tmp_path / "a.mp4", "Oh, good.", context="It broke.", context_clip=tmp_path / "a_c.mp4"
    )
    found = json.loads(run("predict", table, "--json").stdout)
    assert found["models"]["cuci"]["probabilities"] == pytest.approx(expected.models["cuci"].probabilities)


def test_what_has_no_transcript_is_transcribed_and_marked(tmp_path):
    pretrained("openai/whisper-tiny")
    wave, quiet = read_sound(DEMO / "utterances_final" / "demo_13.mp4").wave, np.zeros(16_000, np.float32)
    write_media(tmp_path / "long.wav", [np.concatenate([*[quiet] * 31, wave, quiet])], codecs=(None, "pcm_s16le"))
    write_media(tmp_path / "short.wav", [wave], codecs=(None, "pcm_s16le"))
    write_media(tmp_path / "silent.wav", [quiet], codecs=(None, "pcm_s16le"))
    assert "silent.wav has no subtitles, and no speech" in run("lines", tmp_path, *WHISPER).stderr
    rows = pd.read_csv(tmp_path / "lines.csv", encoding="utf-8-sig").set_index("clip")
    assert rows.text.str.contains("standing in the rain").all() and set(rows.text_source) == {"whisper"}
    assert set(rows.language) == {"en"}
    assert 30 <= rows.start["long.wav"] < 32 < rows.end["long.wav"] and pd.isna(rows.start["short.wav"])
    table = write_table(tmp_path / "mine.csv", [{"File": "short.wav", "Label": 1, "Rater": "A"}])
    run("lines", table, *WHISPER)
    corpus = read_dataset(tmp_path / "mine-transcribed.csv")[0]
    assert "standing in the rain" in corpus.samples[0].utterance and "Whisper's transcripts" in corpus.notes[0]
    assert corpus.samples[0].labels == {"sarcasm": 1} and corpus.samples[0].other_columns["rater"] == "a"


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng speaks the German")
def test_german_clips_in_class_folders_are_transcribed_in_german(tmp_path):
    pretrained("openai/whisper-tiny")
    for label, text in {"sarcastic": "Das ist ja wunderbar, ich freue mich sehr.", "sincere": "Guten Morgen."}.items():
        (tmp_path / label).mkdir()
        subprocess.run(["espeak-ng", "-v", "de", "-s", "140", "-w", tmp_path / label / "a.wav", text], check=True)
    assert "2 in German" in run("lines", tmp_path, *WHISPER).stdout
    rows = pd.read_csv(tmp_path / "lines.csv", encoding="utf-8-sig")
    assert list(rows.label) == ["sarcastic", "sincere"] and "Das ist" in rows.text[0]


def test_an_elan_file_gives_its_lines_as_they_were_drawn_with_their_labels(episode):
    document = Eaf()
    document.add_tier("Ida", part="Ida")
    document.add_tier("sarcasm")
    for start, text, label in [(500, "(dryly) What a fine day.", "1"), (1500, "What a fine day.", "0")]:
        document.add_annotation("Ida", start, start + 1000, text)
        document.add_annotation("sarcasm", start, start + 1000, label)
    document.to_file(str(episode.with_name("notes.eaf")))
    run("lines", episode, "--subtitles", episode.with_name("notes.eaf"))
    samples = read_dataset(episode.with_suffix(".csv"))[0].samples
    assert [(sample.utterance, sample.labels["sarcasm"]) for sample in samples] == [
        ("What a fine day.", n) for n in (1, 0)
    ]
    assert samples[0].other_columns["directions"] == "(dryly)" and samples[1].context == ["What a fine day."]
