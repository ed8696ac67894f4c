"""The reports and the explain page, in headless Chromium."""

import json
import re
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

from models.cuci.analyses import routing_matrices
from pipeline.api import Query
from pipeline.commands.explain import explain
from pipeline.extraction.people import track_rows
from pipeline.extraction.settings import Vision
from pipeline.inference.pages import playback
from pipeline.media.writing import write_clip
from pipeline.messages.errors import DeadpanError
from pipeline.reports.analyses import embedding_map
from pipeline.reports.document import Table, to_markdown
from pipeline.storage.feature_tables import read_detections
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import FoldResult
from tests.inference.test_pack import deadpan
from tests.review.browser import chromium  # noqa: F401
from tests.support import DEMO, invoke, make_clip, table_rows, tone, write_table

pytestmark = pytest.mark.draws

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def open_page(chromium):  # noqa: F811
    with chromium.new_context() as context:
        page, trouble = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))

        def go(path, *beside):
            url = path.absolute().as_uri()
            allowed = (url, "data:", *(own.as_uri() for own in beside))
            page.on("request", lambda request: request.url.startswith(allowed) or trouble.append(request.url))
            page.goto(url)
            return page

        yield go
    assert trouble == []


def test_the_summary_is_short_opens_with_the_verdict_and_names_no_machine(demo):
    summary = demo.report("summary.md")
    lines = summary.splitlines()
    assert lines[2] == "No model beats the baselines." and len(lines) < 60 and " 1 seed." in summary
    for detail in ("fp32", "bf16", "torch"):
        assert detail not in summary + json.dumps([demo.report("metrics.json"), demo.report("answers.json")])
    assert "torch" in demo.report("full.md")


def test_the_full_report_has_every_section(demo):
    report = demo.report("full.md")
    sections = (
        "Verdict",
        "Results",
        "Paired tests",
        "Breakdowns",
        "Calibration",
        "Data audit",
        "Published figures",
        "Provenance",
    )
    assert all(f"## {section}" in report for section in sections)
    for expected in (
        "synthetic",
        "does not beat the baselines",
        "| demo_15, demo_16 |",
        "| SVM on all modalities (svm_all) |",
        "| STUDIO | 10 |",
    ):
        assert expected in report


def test_markdown_keeps_text_as_text():
    text = to_markdown("t", [Table(["a"], [["x|y\n<b>[z](u) *w* @me 1_60 _i_"]])])
    assert r"| x\|y \<b\>\[z\](u) \*w\* @&#8203;me 1_60 \_i\_ |" in text


def test_routing_matrices():
    matrices = routing_matrices(np.array([[1.0], [0.5], [0.25]]), np.array([0, 0, 1]))
    assert matrices.tolist() == [[[0.75, 0.25], [0.25, 0.75]]]


def test_identical_representations_get_no_t_sne(demo):
    samples, dataset = read_manifest(demo.features)
    samples = {sample.id: sample for sample in samples}
    for vectors, figures in ((np.full((30, 8), 0.1, np.float32), 0), (np.eye(30, dtype=np.float32), 1)):
        result = FoldResult(0, 0, list(samples), {"embedding": vectors})
        assert len(embedding_map("Model", [result], samples, dataset)) == figures


def test_the_report_page_filters_its_errors(demo, open_page):
    page = open_page(demo.reports / "index.html")
    for caption in (
        "Loss",
        "Confusion",
        "Reliability",
        "training batches",
        "modality weights",
        "fusion weights",
        "valence",
        "t-SNE",
    ):
        expect(page.locator("figure", has_text=caption).first.locator("svg")).to_be_visible()
    wrong = [
        line.split(",") for line in demo.report("predictions.csv").splitlines() if line.startswith(("cuci", "pcmnet"))
    ]
    wrong = [row for row in wrong if row[4] != row[5]]
    shown = page.locator("#errors tbody tr:visible")
    expect(shown).to_have_count(len(wrong))
    column = page.locator("#errors th").all_inner_texts().index("Confidence") + 1
    confidences = [float(cell.rstrip("%")) for cell in shown.locator(f"td:nth-child({column})").all_inner_texts()]
    assert min(confidences) >= 50 and confidences[0] == max(confidences) > min(confidences)
    page.select_option("#model", "CUCI-Net")
    expect(shown).to_have_count(sum(row[0] == "cuci" for row in wrong))
    page.locator("#filter").press_sequentially(wrong[0][3].upper())
    expect(shown).to_have_count(1)


def test_the_report_page_opens_with_its_chart_and_fits_a_phone(demo, open_page):
    page = open_page(demo.reports / "index.html")
    chart = page.locator(".opening figure svg")
    expect(chart).to_be_in_viewport(ratio=0.6)
    for text in ("Models", "CUCI-Net", "Baselines", "SVM on all modalities", "Shortcuts", "Speaker alone"):
        expect(chart).to_contain_text(text)
    assert page.locator("nav a").all_inner_texts() == page.locator("h2[id]").all_inner_texts()
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("link", name="Results").click()
    results = page.locator(".scroll", has_text="Matched AUC").first
    expect(results).to_be_in_viewport()
    provenance = page.locator(".scroll", has_text="Computed in")
    for width in (390, 1366):
        page.set_viewport_size({"width": width, "height": 800})
        for box in (results, provenance, page.locator("html"), *page.locator("figure > div").all()):
            assert box.evaluate("(box) => box.scrollWidth <= box.clientWidth")


def test_markup_in_the_data_is_text_in_the_report(project, open_page):
    rows = table_rows(12, text=MARKUP, speaker=MARKUP, label=lambda n: f"<i>${n % 2}$")
    page = open_page(
        project.with_table(rows).set({"data.task": "stance", "split.folds": 2}).build().reports / "index.html"
    )
    expect(page.locator("#errors")).to_contain_text(MARKUP)
    expect(page.locator("img, i")).to_have_count(0)


def test_the_explain_page_seeks_and_highlights(demo, open_page, tmp_path):
    page = open_page(explain("demo_03", Query(), None, "", tmp_path / "page.html"))
    expect(page.locator("body")).to_contain_text("The models of fold 2, which held it out")
    clip = page.locator(".clip.line")
    expect(page.locator(".headline")).to_contain_text(re.compile(r"CUCI-Net.* says? “.*which is (right|wrong)"))
    for part in ("video", ".transcript", ".verdicts"):
        expect(clip.locator(part)).to_be_in_viewport(ratio=1)
    page.wait_for_function("[...document.querySelectorAll('video')].every((video) => video.readyState >= 2)")
    word = clip.get_by_role("button", name="best")
    word.click()
    start = next(row["start_s"] for row in demo.rows("words") if (row["id"], row["word"]) == ("demo_03", "best"))
    assert clip.locator("video").evaluate("(video) => video.currentTime") == pytest.approx(start, abs=0.01)
    expect(clip.locator(".now")).to_have_text("best")
    expect(clip.locator(".box:not(.unused)")).to_have_count(3)
    clip.locator("video").evaluate("(video) => { video.muted = true; return video.play(); }")
    expect(clip.locator(".now")).not_to_have_text(["best"])
    assert clip.locator(".word.weak").count() == 6  # a seeded encoder aligns nothing well
    expect(page.locator("figure.voice").first).to_contain_text("best")
    for text in ("Without audio", "Without context", "with the voice", "with the picture", "Routing", "mean nothing"):
        expect(page.locator("body")).to_contain_text(text)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(29, 33, 40)")


def test_the_explain_page_marks_the_speaker_or_says_that_there_is_none(demo, open_page, tmp_path, monkeypatch):
    def scores(clip, cut, boxes, fps):
        return np.array([0.9 * (box[0] == boxes[1][0] and "utterances" in str(clip)) for box in boxes])

    monkeypatch.setattr("pipeline.extraction.speaker.speaking", scores)
    utterance, context = open_page(explain("demo_03", Query(), None, "", tmp_path / "page.html")).locator(".clip").all()
    expect(utterance).to_contain_text("The yellow one speaks")
    expect(context).not_to_contain_text("yellow")
    expect(utterance.locator(".box.speaker")).to_have_text(["speaking"])
    expect(utterance).not_to_contain_text("Nobody")
    expect(context.locator(".box.speaker")).to_have_count(0)
    expect(context).to_contain_text("Nobody who is visible was found to speak")


def test_the_speaker_is_sought_in_boxes_that_were_detected_in_every_frame(project, monkeypatch):
    """In a still picture, the models' boxes are found once and carried over."""
    detected = []
    sought_in = []
    still = np.random.default_rng(0).integers(0, 255, (48, 64, 3), dtype=np.uint8)
    project.with_table(table_rows(10), clips=True).set({"models": ["tfn"], "split.folds": 2, "vision.fps": 4})
    write_clip(project.raw / "own" / "s0.mp4", [(n / 12, still + np.uint8(n % 4 == 0)) for n in range(12)], tone(1), 0)
    project.run().train()
    run_stages = playback.run_stages

    def run_and_note(names, params, scratch):
        run_stages(names, params, scratch)
        detected.append(
            (params[Vision].needs_speaker, track_rows(read_detections(scratch.features)["s0/utterance"].boxes))
        )

    monkeypatch.setattr(playback, "run_stages", run_and_note)
    monkeypatch.setattr("pipeline.extraction.speaker.speaking", lambda *a: sought_in.append(a[2]) or np.ones(len(a[2])))
    explain("s0", Query(), None, "", None)
    assert len(sought_in) == 1 and detected == [(True, sought_in[0])]


def test_explaining_a_copy_of_a_training_line_says_that_the_models_learned_it(demo, tmp_path):
    sample = read_manifest(demo.features)[0][2]
    clip = make_clip(tmp_path / "copy.mp4")
    pages = [
        explain(str(clip), Query(clip, text), ["cuci"], "", tmp_path / "page.html").read_text()
        for text in (sample.utterance.upper(), "Nobody has ever said these very words.")
    ]
    assert f"learned from this line: it shares the line with {sample.id}" in pages[0] and "learned from" not in pages[1]


def test_markup_in_a_transcript_is_text(demo, open_page, tmp_path):
    clip = DEMO / "utterances_final" / "demo_01.mp4"
    page = open_page(explain(str(clip), Query(clip, MARKUP, MARKUP), None, "", tmp_path / "page.html"))
    expect(page.locator(".word")).to_have_text(MARKUP.split())
    expect(page.locator("img")).to_have_count(0)


def test_explaining_an_unknown_sample(demo):
    with pytest.raises(DeadpanError, match="neither a file nor a sample of demo"):
        explain("demo_99", Query(), None, "", None)


def test_the_timeline_plays_a_line_and_keeps_text_as_text(demo, tmp_path, open_page):
    video, texts = make_clip(tmp_path / "a #1.webm", 4), ["First.", MARKUP, "Last."]
    rows = [{"clip": video.name, "text": text, "start": n, "end": n + 0.9} for n, text in enumerate(texts)]
    table, output = write_table(tmp_path / "s.csv", rows), tmp_path / "page.html"
    invoke(["predict", str(table), "-o", str(output)], catch_exceptions=False)
    page = open_page(output, video)
    page.locator("svg rect").nth(1).click()
    expect(page.locator("tr.now")).to_contain_text(MARKUP)
    page.wait_for_function("(video = document.querySelector('video')) && video.paused && video.currentTime >= 1.9")
    page.get_by_role("button", name="CUCI-Net").click()
    scores = list(map(float, page.locator("tbody td:nth-child(4)").all_inner_texts()))
    assert len(scores) == 3 and scores == sorted(scores, reverse=True)


def test_the_scores_of_boxes_in_one_place_can_all_be_read(demo, open_page, tmp_path):
    deadpan("explain", "demo_03", "--model", "cuci", "-o", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    page.wait_for_function("[...document.querySelectorAll('video')].every((video) => video.readyState >= 2)")
    clip = page.locator(".clip.line")
    assert clip.locator("video").bounding_box()["width"] > 400
    tags = [tag.bounding_box() for tag in clip.locator(".tag").all()]
    assert len(tags) > 2
    for a, b in combinations(tags, 2):
        assert abs(a["y"] - b["y"]) >= a["height"] or abs(a["x"] - b["x"]) >= min(a["width"], b["width"])


def test_the_timeline_shows_the_labels_that_a_table_has(demo, open_page, tmp_path):
    video = make_clip(tmp_path / "a.webm", 4)
    labels = ["1", "", "No", MARKUP]
    rows = [{"clip": "a.webm", "text": "So.", "start": n, "end": n + 0.9, "label": x} for n, x in enumerate(labels)]
    deadpan("predict", write_table(tmp_path / "s.csv", rows), "--fold", 0, "-o", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", video)
    expect(page.locator("tbody td:nth-child(4)")).to_have_text(["yes", "", "no", MARKUP])
    expect(page.locator(".labels rect")).to_have_count(3)
