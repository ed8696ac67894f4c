"""Captions as programs write them give each spoken line once, with its speaker and without stage directions."""

import json

import pandas as pd
import pytest

from pipeline.datasets.episodes import SubtitleSource, find_cues
from pipeline.messages.errors import DeadpanError
from pipeline.storage.manifest import read_manifest
from pipeline.subtitles.directions import split_directions
from pipeline.subtitles.formats import Cue
from pipeline.subtitles.spoken import spoken_lines
from tests.datasets.test_episodes import run, with_tracks
from tests.media_files import beep, write_media
from tests.support import make_clip

ONE, TWO, THREE = "My train left early.", "How very helpful.", "Then I will walk."
THREE_LINES = [(1, 3, ONE), (3, 5, TWO), (5, 7, THREE)]
ASS_HEAD = "[Script Info]\n[V4+ Styles]\n[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"  # noqa: E501


def srt(*cues):
    times = [[f"00:00:{time:06.3f}".replace(".", ",") for time in cue[:2]] for cue in cues]
    return "".join(f"{n + 1}\n{a} --> {b}\n{cues[n][2]}\n\n" for n, (a, b) in enumerate(times))


def ass(*events):
    return ASS_HEAD + "".join(f"Dialogue: 0,0:00:{a:05.2f},0:00:{b:05.2f},{rest}\n" for a, b, rest in events)


def read(folder, name, text, notes=None, **source):
    notes = [] if notes is None else notes
    (folder / name).write_text(text)
    return spoken_lines(find_cues(folder / "e.mkv", SubtitleSource(**source), notes)[0], 60, name, notes)


def timed(lines):
    return [(line.start_s, line.end_s, line.text) for line in lines]


def word_by_word(draw):
    """A cue for each word of the three lines, drawn from the line's words and the word's number."""
    cues = []
    for start, _, line in THREE_LINES:
        words = line.split()
        step = 2 / len(words)
        cues += [(start + n * step, start + (n + 1) * step, draw(words, n)) for n in range(len(words))]
    return cues


def highlighted(opening, closing):
    return word_by_word(lambda words, n: " ".join([*words[:n], opening + words[n] + closing, *words[n + 1 :]]))


FILES = {
    "underlined.srt": srt(*highlighted("<u>", "</u>")),
    "coloured.srt": srt(*highlighted('<font color="#00ff00">', "</font>")),
    "coloured.ass": ass(*((a, b, f"Default,,0,0,0,,{text}") for a, b, text in highlighted(r"{\1c&HFF00&}", r"{\r}"))),
    "karaoke.ass": ass(*((a, b, rf"Default,,0,0,0,,{{\k20}}{text}") for a, b, text in THREE_LINES)),
    "growing.srt": srt(*word_by_word(lambda words, n: " ".join(words[: n + 1]))),
    "words.srt": srt(*word_by_word(lambda words, n: words[n])),
    "rolling.srt": srt((1, 3, f" \n{ONE}"), (2.99, 3, ONE), (3, 5, f"{ONE}\n{TWO}"), (5, 7, f"{TWO}\n{THREE}")),
    "three-rows.srt": srt((1, 3, ONE), (3, 5, f"{ONE}\n{TWO}"), (5, 7, f"{ONE}\n{TWO}\n{THREE}")),
    "lingering.srt": srt((1, 5, ONE), (3, 7, TWO), (5, 7, THREE)),
    "tight.srt": srt(*THREE_LINES).replace("\n\n", "\n"),
    "spaced.srt": srt(*THREE_LINES).replace("\n", "\n\n"),
    "seconds.srt": srt(*THREE_LINES).replace(",000", ""),
    "colons.srt": srt(*THREE_LINES).replace(",000", ":000"),
    "named.vtt": f"WEBVTT\n\na\n0:1.0 --> 0:3.0\n{ONE}\n\nb\n0:3.0 --> 0:3.0\n\nc\n0:3.0 --> 0:5.0\n"
    f"How<00:00:03.500> very<00:00:04.000> helpful.\n\nNOTE x\n\nd\n0:5.0 --> 0:7.0\n{THREE}",
    "console.srt": "".join(f"[00:0{a}.000 --> 00:0{b}.000]  {text}\n" for a, b, text in THREE_LINES),
    "old.smi": "<SAMI><BODY>"
    + "".join(f"<SYNC Start={a}000><P Class=EN>{text}\n<P Class=DE>Ja.\n" for a, _, text in THREE_LINES)
    + "<SYNC Start=7000><P Class=EN>&nbsp;</BODY></SAMI>",
    "sign.ass": ass(
        *((a, b, f"Default,Ida,0,0,0,,{text}") for a, b, text in THREE_LINES),
        (1, 3, r"Default,,0,0,0,,{\pos(1,2)}Exit"),
    ),
    "youtube.sbv": "".join(f"0:00:0{a}.000,0:00:0{b}.000\n{text}\n\n" for a, b, text in THREE_LINES),
    "netflix.dfxp": '<tt xmlns="http://www.w3.org/ns/ttml" xmlns:p="p" p:tickRate="100" p:frameRate="25"><body><div>'
    '<p begin="100t" end="300t"><span>My train</span><br/>left early.</p>'
    f'<div begin="1s"><p begin="50f" dur="2s">{TWO}</p></div><p begin="00:00:04:25" end="7000ms">{THREE}</p>'
    "</div></body></tt>",
}


@pytest.mark.parametrize("name", FILES)
def test_each_line_is_read_once(tmp_path, name):
    assert timed(read(tmp_path, f"e.{name}", FILES[name])) == THREE_LINES


def test_a_line_that_is_said_twice_stays_twice(tmp_path):
    plain = [(1, 2, "No way."), (2, 3, "No way.")]
    marked = [(1, 1.5, "<u>No</u> way."), (1.5, 2, "No <u>way.</u>")]
    assert timed(read(tmp_path, "e.srt", srt(*plain))) == plain
    again = [(a + 1, b + 1, text) for a, b, text in marked]
    assert [line[:2] for line in timed(read(tmp_path, "e.srt", srt(*marked, *again)))] == [(1, 2), (2, 3)]


@pytest.mark.parametrize("text", ["if x<y and y>z", "a<b and c>d", r"open C:\new\home", "R&D {ok}", "It was\n1984"])
def test_subrip_keeps_its_characters(tmp_path, text):
    lines = read(tmp_path, "e.srt", srt((1, 2, text), (3, 4, text)).strip())
    assert [line.text for line in lines] == [text.replace("\n", " ")] * 2


def test_teams_counts_milliseconds(tmp_path):
    assert timed(read(tmp_path, "e.vtt", "WEBVTT\n\n0:0:1.40 --> 0:0:2.500\nHi.")) == [(1.04, 2.5, "Hi.")]


def test_whisperx_segments(tmp_path):
    segments = [{"start": 1, "end": 3, "text": f" {ONE}", "speaker": "SPEAKER_01"}]
    make_clip(tmp_path / "e.mkv")
    (tmp_path / "e.txt").write_text(ONE)
    lines = read(tmp_path, "e.json", json.dumps({"segments": segments}))
    assert lines == [Cue(1, 3, ONE, "SPEAKER_01")]


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
def test_voices_in_a_track(tmp_path, suffix):
    text = srt((1, 3, "<v Ida Roth>x<y and y>z</v>"))
    text = "WEBVTT\n\n" + text.replace(",", ".") if suffix == ".vtt" else text
    cues, _ = find_cues(with_tracks(tmp_path, [(text, "eng", 0)], suffix), SubtitleSource(), [])
    assert [(cue.speaker, cue.text) for cue in cues] == [("Ida Roth", "x<y and y>z")]


def said(*texts):
    lines = spoken_lines([Cue(3 * n, 3 * n + 2, text) for n, text in enumerate(texts)], 60, "", [])
    return [f"{line.speaker}|{line.text}" for line in lines]


@pytest.mark.parametrize(
    ("texts", "lines"),
    [
        (
            ["[SPEAKER_03]: Hi.", "[SPEAKER_04] Ho.", "Speaker 2: Ha."],
            ["SPEAKER_03|Hi.", "SPEAKER_04|Ho.", "Speaker 2|Ha."],
        ),
        (
            ["Ida Roth: Hi.", "Roth, Al (he/him): Look: no.", "Ida Roth: So."],
            ["Ida Roth|Hi.", "Roth, Al|Look: no.", "Ida Roth|So."],
        ),
        (
            ["-[Ida] Hi.\n-[sighs] Ho.", "[Ida, dryly] Ha.", "[Ida scoffs] So."],
            ["Ida|Hi.", "|Ho.", "Ida|Ha.", "Ida|So."],
        ),
        (["[Applause] Hi.", "[Door] Ho.", "[Door]", "[TYRES SQUEAL] Ha."], ["|Hi.", "|Ho.", "|Ha."]),
        (
            ["Look: one.", "Look: two.", "Paris: a dump.", "Yes."],
            ["|Look: one.", "|Look: two.", "|Paris: a dump.", "|Yes."],
        ),
        (["THIS IS THE PLAN: RUN.", "IDA: WHY? >> AL: SO."], ["|THIS IS THE PLAN: RUN.", "IDA|WHY?", "AL|SO."]),
        (["IDA, SARCASTICALLY: Good.", "MOCKINGLY: Lovely, (door bangs)"], ["IDA|Good.", "|Lovely,"]),
        (
            ["[IDA] I saw it\n(the long one) twice.", "[AL] I paid (three times)"],
            ["IDA|I saw it (the long one) twice.", "AL|I paid (three times)"],
        ),
        (["So Yeon: Hi.", "Al Roth: Ho.", "So Yeon: Ha."], ["So Yeon|Hi.", "Al Roth|Ho.", "So Yeon|Ha."]),
        (["(wearily) IDA: Hi. AL: Oh.", "- Yes. - No."], ["IDA|Hi.", "AL|Oh.", "|Yes.", "|No."]),
    ],
)
def test_speaker_tags(texts, lines):
    assert said(*texts) == lines


@pytest.mark.parametrize(
    ("text", "spoken", "directions"),
    [
        ("Oh (sarcastically), how nice.", "Oh, how nice.", ["(sarcastically)"]),
        ("Just what I need (!)", "Just what I need", ["(!)"]),
        ("Good job, (crowd cheering) Al.", "Good job, Al.", ["(crowd cheering)"]),
        ("*rolls eyes* Sure. /s", "Sure.", ["*rolls eyes*", "/s"]),
        ("Well (grumpily) fine. [flicks Al]", "Well fine.", ["(grumpily)", "[flicks Al]"]),
        ("Na toll. (lacht)", "Na toll.", ["(lacht)"]),
        *(
            (text, text, [])
            for text in ["It is *so* good (for you).", "(I am not laughing.)", "the agency (FBI) at 5 m/s", "a[first]"]
        ),
    ],
)
@pytest.mark.parametrize("in_subtitles", [False, True])
def test_directions_leave_the_text_and_spoken_brackets_stay(text, spoken, directions, in_subtitles):
    assert split_directions(text, in_subtitles) == (spoken, directions)


def test_directions_are_kept_with_their_line_and_dropped_words_are_counted(tmp_path):
    notes = []
    cues = (1, 2, "IDA (archly): Fine."), (2, 3, "[a glass breaks]"), (9, 10, "♪ la la ♪ Stop.")
    lines = read(tmp_path, "e.srt", srt(*cues), notes)
    assert [line.directions for line in lines] == [("(archly)", "[a glass breaks]"), ()]
    assert "2 words of song" in notes[0] and "4 words and marks of stage directions" in notes[1]


def test_signs_and_songs_are_left_out_unless_their_style_is_named(tmp_path):
    notes = []
    text = ass((1, 3, f"Main,Ida,0,0,0,,{ONE}"), (4, 5, r"Shop,,0,0,0,,{\pos(1,2)}Open late"), (6, 7, "ED1,,0,0,0,,la"))
    assert timed(read(tmp_path, "e.ass", text, notes)) == [(1, 3, ONE)] and "2 in Shop, 1 in ED1" in notes[0]
    assert [line.text for line in read(tmp_path, "e.ass", text, styles=["main", "shop"])] == [ONE, "Open late"]
    with pytest.raises(DeadpanError, match="its styles are: Main, Shop, ED1"):
        read(tmp_path, "e.ass", text, styles=["Top"])


def test_subtitles_in_the_spoken_language_are_taken(tmp_path):
    for name in ("e.en.srt", "e.ger.srt", "e.ger.vtt"):
        (tmp_path / name).write_text(srt((1, 2, "Hi")))
    assert find_cues(tmp_path / "e.mkv", SubtitleSource(), [], "de")[1] == "e.ger.vtt"


def test_no_direction_reaches_the_text_encoders(project):
    folder = project.raw / "show"
    folder.mkdir()
    (folder / "e.srt").write_text(srt((0, 0.4, "(sarcastically) Oh good."), (0.5, 0.9, "It is late. [laughter]")))
    run("lines", make_clip(folder / "e.mkv", 1))
    pd.read_csv(folder / "e.csv").assign(label=[1, 0]).to_csv(folder / "e.csv", index=False)
    project.set({"data.name": "show", "data.modalities": ["text"]}).run("ingest", "text")
    samples, _ = read_manifest(project.features)
    assert [sample.other_columns["directions"] for sample in samples] == ["(sarcastically)", "[laughter]"]
    assert samples[1].turns == ["Oh good.", "It is late."]
    assert {row["word_index"] for row in project.rows("subwords")} - {None} == set(range(5))


def table_of(folder, name, text, *options):
    """Runs `deadpan lines` on subtitles, and returns the texts."""
    (folder / name).write_text(text)
    write_media(folder / "e.wav", [beep(9, 0, 1000)], codecs=(None, "pcm_s16le"), rate=1000)
    (folder / "e.csv").unlink(missing_ok=True)
    run("lines", folder / "e.wav", *options)
    return list(pd.read_csv(folder / "e.csv")["text"])


def test_cues_that_share_a_time_are_rows_of_one_line(tmp_path):
    cues = [
        ("01", "02", 90, "left early."),
        ("01", "02", 80, "My train"),
        ("03", "04", 80, "- Oh."),
        ("03", "04", 90, "- Yes."),
    ]
    text = "WEBVTT\n\n" + "".join(f"00:{a}.000 --> 00:{b}.000 line:{line}%\n{row}\n\n" for a, b, line, row in cues)
    assert table_of(tmp_path, "e.vtt", text) == [ONE, "Oh.", "Yes."]
    assert [line.text for line in read(tmp_path, "e.vtt", srt((1, 3, ONE), (1, 3, TWO)))] == [ONE, TWO]


@pytest.mark.parametrize(
    ("code", "others"),
    [
        ("ru", ["Мой поезд ушёл рано.", "Как это мило.", "Тогда я пойду пешком."]),
        ("ja", ["電車が早く出た", "それは助かるね", "じゃあ歩くよ"]),
        ("de", ["Mein Zug ist zu früh abgefahren.", "Wie überaus hilfreich.", "Dann gehe ich eben zu Fuß."]),
    ],
)
@pytest.mark.parametrize("as_cues", [False, True])
def test_bilingual_subtitles_keep_the_spoken_language(tmp_path, code, others, as_cues):
    pairs = [
        (start, end, rows)
        for (start, end, line), other in zip(THREE_LINES, others, strict=True)
        for rows in ([line, other] if as_cues else [f"{line}\n{other}"])
    ]
    assert table_of(tmp_path, "e.srt", srt(*pairs)) == [ONE, TWO, THREE]
    assert table_of(tmp_path, "e.srt", srt(*pairs), "--language", code) == others


def test_credits_are_left_out_and_lines_about_sites_stay(tmp_path):
    said = ["I bought it on www.example.com.", "The subs came by bus.", "Go to example.org and see."]
    credits_ = ["Subtitles by the Night Owls", "Advertise your shop\ncontact www.example.org", "Translator: Ann Lee"]
    texts = [credits_[0], said[0], said[1], credits_[1], said[2], credits_[2]]
    text = srt(*((n, n + 0.5, line) for n, line in enumerate(texts)))
    assert table_of(tmp_path, "e.srt", text) == said
    assert len(table_of(tmp_path, "e.srt", text, "--keep-text")) == 6
