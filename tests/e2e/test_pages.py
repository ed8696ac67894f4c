"""The reports and the explain page, in headless Chromium."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from models.cuci.analyses import routing_matrices
from pipeline.api import Query
from pipeline.commands.explain import explain
from pipeline.messages.errors import DeadpanError
from pipeline.reports.analyses import embedding_map
from pipeline.reports.document import Table, to_markdown
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import FoldResult
from tests.support import DEMO, invoke, make_clip, table_rows, write_table

pytestmark = pytest.mark.draws

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def open_page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=chromium).new_page(), []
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
    page.fill("#filter", wrong[0][3].upper())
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
    for box in (results, page.locator("html")):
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
    clip = page.locator(".clip").last
    assert (
        page.locator("table", has_text="CUCI-Net").first.bounding_box()["y"]
        < page.locator("video").first.bounding_box()["y"]
    )
    page.wait_for_function("[...document.querySelectorAll('video')].every((video) => video.readyState >= 2)")
    word = clip.get_by_role("button", name="best")
    word.click()
    start = next(row["start_s"] for row in demo.rows("words") if (row["id"], row["word"]) == ("demo_03", "best"))
    assert clip.locator("video").evaluate("(video) => video.currentTime") == pytest.approx(start, abs=0.01)
    expect(clip.locator(".now")).to_have_text("best")
    expect(clip.locator(".box:not(.unused)")).to_have_count(3)
    clip.locator("video").evaluate("(video) => { video.muted = true; return video.play(); }")
    expect(clip.locator(".now")).not_to_have_text(["best"])
    assert clip.locator(".weak").count() == 6  # a seeded encoder aligns nothing well
    expect(page.locator("figure.voice").last).to_contain_text("best")
    for text in ("Without audio", "Without context", "with the voice", "with the picture", "Routing", "mean nothing"):
        expect(page.locator("body")).to_contain_text(text)


def test_the_explain_page_marks_the_speaker_or_says_that_there_is_none(demo, open_page, tmp_path, monkeypatch):
    def scores(clip, cut, boxes, fps):
        return np.array([0.9 * (box[0] == boxes[1][0] and "utterances" in str(clip)) for box in boxes])

    monkeypatch.setattr("pipeline.extraction.speaker.speaking", scores)
    context, utterance = open_page(explain("demo_03", Query(), None, "", tmp_path / "page.html")).locator(".clip").all()
    expect(utterance.locator(".box.speaker")).to_have_text(["speaking"])
    expect(utterance).not_to_contain_text("Nobody")
    expect(context.locator(".box.speaker")).to_have_count(0)
    expect(context).to_contain_text("Nobody who is visible was found to speak")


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
