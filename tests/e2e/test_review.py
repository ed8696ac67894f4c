"""Browsing, flagging, explaining and trying a clip in Chromium, over a slow link."""

# ruff: noqa: F811  (the imported fixtures are named again as arguments)

import os
import re
import shutil
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from pipeline.api import Predictor
from pipeline.commands.evaluate import evaluate
from pipeline.datasets.read_options import Reading
from pipeline.review import loaded_models
from tests.review.browser import all_saved, chromium, give_name, open_as, page, played, press, serve  # noqa: F401
from tests.review.conftest import bare  # noqa: F401
from tests.support import DEMO, make_clip, table_rows, write_table

MARKUP = "<img src=x onerror=alert(1)>"
CLIP = DEMO / "utterances_final" / "demo_01.mp4"


@pytest.fixture
def served_demo(demo, tmp_path, serve):
    folder = tmp_path / "project"
    shutil.copytree(demo.folder, folder, symlinks=True, ignore=shutil.ignore_patterns("evaluations"))  # other tests'
    os.chdir(folder)
    return serve(SimpleNamespace(folder=folder))


def ids(page):
    expect(page.locator(".list:not([aria-busy]) tbody tr").first).to_be_visible()
    return page.locator("tbody tr").evaluate_all("rows => rows.map((row) => row.dataset.id)")


def test_errors_are_watched_and_explained_and_back_retraces_the_steps(served_demo, page, monkeypatch):
    loads = []
    monkeypatch.setattr(loaded_models, "Predictor", lambda *a, **k: loads.append(k["fold"]) or Predictor(*a, **k))
    page.goto(served_demo.url)
    assert len(ids(page)) == 30
    page.get_by_role("button", name="Confidently wrong").click()
    page.get_by_label("Confidence").select_option("0.5")
    wrong = ids(page)
    page.reload()
    assert ids(page) == wrong
    press(page, "ArrowDown")
    expect(page.locator(".timed-words.aligned span").first).to_be_visible()
    press(page, "c")
    assert [part for part, _ in played(page, 2)] == ["1", "0"]

    explanation = page.frame_locator("dialog iframe")
    press(page, "ArrowDown", "e")
    expect(explanation.locator("h1")).to_have_text(f"{wrong[1]} of demo")
    expect(explanation.locator(".headline")).to_contain_text("which is wrong")
    shown = page.locator("[aria-selected=true] td.system").first.inner_text().split()[0]
    expect(explanation.locator(".verdict").first).to_contain_text(f"probability of “sarcastic” {shown}")
    for part in (".line video", ".line .transcript", ".verdicts"):
        expect(explanation.locator(part)).to_be_in_viewport(ratio=1)
    page.go_back()
    expect(page.locator("#explain-dialog")).to_be_hidden()
    assert ids(page) == wrong
    press(page, "e")
    explanation.locator(".headline").click()
    press(page, "Escape")
    expect(page.locator("#explain-dialog")).to_be_hidden()
    assert len(loads) == 1

    page.get_by_label("System A").select_option("pcmnet")
    page.get_by_role("button", name="A right, B wrong").click()
    expect(page.get_by_label("System B")).to_have_value("cuci")
    page.get_by_label("System A").select_option("cuci")
    expect(page.get_by_label("System B")).to_have_value("pcmnet")
    page.get_by_label("System A").select_option("svm_text")
    page.get_by_role("button", name="Confidently wrong").click()
    expect(page.locator(".options")).to_contain_text("It gives no probabilities")


def test_a_flag_goes_to_the_highlighted_line_and_is_edited_or_taken_back_there(bare, serve, page):
    server = serve(bare.with_table(table_rows(5)))
    page.goto(server.url)
    ids(page)
    press(page, "ArrowDown", "ArrowDown", "f")
    page.keyboard.type(f"jez {MARKUP}\n")
    give_name(page, "İpek")
    press(page, "ArrowDown", "f")
    page.keyboard.type("second")
    press(page, "Tab", "s")
    page.get_by_role("button", name="Save flag").dblclick()
    press(page, "f")
    expect(page.get_by_label("What is wrong")).to_have_value("second")
    page.keyboard.type(" one\n")
    all_saved(page)
    flags = [(each["id"], *each["change"].values()) for each in server.files().changes("ipek", "flag")]
    assert [(id_, note) for id_, *_, note in flags] == [("s1", f"jez {MARKUP}"), ("s2", "second"), ("s2", "second one")]

    page.get_by_role("button", name="Flagged").click()
    expect(page.locator(".flag-note")).to_have_text(
        [f"ipek “jez {MARKUP}”", "ipek proposes not sarcastic “second one”"]
    )
    page.locator("tr[data-id=s1]").click()
    page.get_by_role("button", name="Take it back").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    press(page, "z")
    expect(page.locator("#toast")).to_contain_text("You have not flagged this line")
    assert server.files().ids(view="flagged") == ["s2"]


def test_the_place_and_the_dataset_are_kept_and_controls_keep_their_keys(bare, serve, page):
    write_table(bare.raw / "other" / "lines.csv", table_rows(200, speaker=lambda n: ["Jeff", "Jez"][n % 2]))
    server = serve(bare.with_table(table_rows(2)))
    open_as(page, "ann", f"{server.url}&data=other&id=s151")
    highlighted = page.locator("tr[aria-selected=true]")
    expect(highlighted).to_be_in_viewport()
    page.get_by_label("speaker").focus()
    page.keyboard.type("jez", delay=100)
    expect(page.locator(".summary")).to_contain_text("100 of 200")
    expect(page.get_by_label("What is wrong")).to_have_count(0)
    assert "id=s151" in page.url
    page.get_by_role("link", name="Agree").click()
    expect(page.locator("main")).to_contain_text("Nobody has labelled")
    page.get_by_role("link", name="Browse").click()
    expect(highlighted).to_be_in_viewport()
    expect(highlighted).to_contain_text("s151")
    page.get_by_role("button", name="Clear").focus()
    press(page, "Space")
    expect(page.locator(".summary b")).to_have_text("200 lines")

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Label").click(modifiers=["ControlOrMeta"])
    give_name(opened.value, "Bo")
    expect(opened.value.locator(".saved")).to_contain_text("labels/other/sarcasm")


def test_a_line_and_clips_are_tried_with_a_wait_that_can_be_seen_and_cancelled(served_demo, page, demo):
    may_end = threading.Event()
    served_demo.state.jobs.submit("earlier", lambda _: str(may_end.wait()))
    page.goto(f"{served_demo.url}&tab=try")
    line = page.get_by_label("The line")
    line.click()
    page.keyboard.type("Never asked.\n")
    expect(page.locator(".waiting")).to_contain_text("Waiting for 1 earlier question")
    cancelled = re.search(r"job=([\w-]+)", page.url)[1]
    with page.expect_response("**/api/cancel*"):
        page.get_by_role("button", name="Cancel").click()
    may_end.set()
    line.click()
    press(page, "ControlOrMeta+a")
    page.keyboard.type("[laughs] Oh, great.\n")
    explanation = page.frame_locator("iframe")
    expect(explanation.locator(".line")).to_contain_text("this line has no clip")
    expect(explanation.locator(".line")).to_contain_text("did not read it: [laughs]")
    assert served_demo.state.jobs.find(cancelled).state == "cancelled"

    clip = page.get_by_label("Clip", exact=True)
    clip.set_input_files(CLIP)
    page.get_by_label("Start").click()
    page.keyboard.type("0")
    page.get_by_role("button", name="Ask the models").click()
    expect(explanation.locator("video")).to_have_js_property("readyState", 4)
    expect(explanation.locator(".line")).to_contain_text("The models learned from this line: it shares the clip")
    page.get_by_role("link", name="Browse").click()
    page.get_by_role("link", name="Try a clip").click()
    expect(line).to_have_value("[laughs] Oh, great.")
    sarcastic = Predictor(demo.folder).predict(CLIP, "Oh, great.").models["cuci"].probabilities["1"]
    expect(explanation.locator(".verdict").first).to_contain_text(f"“sarcastic” {sarcastic:.2f}")
    expect(explanation.locator("table").first.locator("td").nth(1)).to_have_text(f"{sarcastic:.2f}")

    clip.set_input_files({"name": "broken.mp4", "mimeType": "", "buffer": b"text"})
    expect(page.locator(".result .empty")).to_contain_text("broken.mp4")
    assert line.input_value() == page.get_by_label("Start").input_value() == ""


def test_an_evaluation_is_browsed_and_explained(served_demo, page, tmp_path):
    rows = [{"id": f"s{n}", "Said": f"another line {n}", "label": n % 2} for n in range(6)]
    write_table(tmp_path / "other" / "lines.csv", rows)
    for seed, row in enumerate(rows):
        make_clip(tmp_path / "other" / f"{row['id']}.mp4", seed=seed)
    evaluate(tmp_path / "other", "auto", Reading(columns={"text": "Said"}), None, True)
    page.goto(served_demo.url)
    page.locator("#dataset").select_option("evaluations/other")
    expect(page.locator("tbody tr")).to_have_count(6)
    expect(page.locator("tr[data-id=s3] .system").first).to_contain_text("0.")
    page.locator("tr[data-id=s3]").get_by_role("button", name="Explain").click()
    expect(page.frame_locator("dialog iframe").locator("body")).to_contain_text("all folds' models")
    expect(page.frame_locator("dialog iframe").locator("body")).not_to_contain_text("learned from this line")
