"""The five jobs of `deadpan review`, in headless Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from pipeline.commands.evaluate import evaluate
from pipeline.config.params import Params
from pipeline.datasets.read_options import Reading
from pipeline.review import loaded_models
from pipeline.review.review_state import ReviewState
from pipeline.review.server import application
from pipeline.storage.manifest import read_manifest
from tests.support import DEMO, ROOT, make_clip, table_rows, write_table

MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE_MS = 120_000
LOG_PLAYBACK = """window.played = [];
const log = ({ target }) => played.push([new URL(target.src).searchParams.get("part"), target.duration]);
addEventListener("ended", log, true);"""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context()
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(LOG_PLAYBACK)
        trouble = []
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on("dialog", trouble.append)
        context.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or trouble.append(sent))
        yield context.new_page()
    expect.set_options(timeout=None)
    assert trouble == []


@pytest.fixture
def served_demo(demo, tmp_path):
    """In this process, which has PyTorch loaded already."""
    project = tmp_path / "project"
    shutil.copytree(demo.folder, project, symlinks=True, ignore=shutil.ignore_patterns("evaluations"))  # other tests'
    os.chdir(project)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = application(ReviewState(project, tmp_path))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server.should_exit = True
        thread.join()


@pytest.fixture
def start_server(project, tmp_path_factory):
    processes = []

    def start(port):
        command = [sys.executable, "-m", "pipeline.cli", "review", "--no-browser", f"--port={port}"]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path_factory.mktemp("server"))}
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
        return processes[-1], int(re.search(r"http://127.0.0.1:(\d+)/", processes[-1].stdout.readline())[1])

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def played(page, count):
    page.wait_for_function("count => played.length >= count", arg=count)
    return page.evaluate("played.splice(0)")


def give_name(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def test_errors_are_watched_explained_and_flagged_and_a_clip_is_tried(served_demo, page, demo, monkeypatch):
    loads = []
    predictor = loaded_models.Predictor
    monkeypatch.setattr(loaded_models, "Predictor", lambda *a, **k: loads.append(k["fold"]) or predictor(*a, **k))
    rows = page.locator("tbody tr")
    page.goto(served_demo)
    expect(rows).to_have_count(30)
    page.get_by_role("button", name="Confidently wrong").click()
    page.get_by_label("Confidence").select_option("0.5")
    expect(page.locator(".list:not([aria-busy]) tbody tr").first).to_contain_text("✗")
    ids = rows.evaluate_all("rows => rows.map((row) => row.dataset.id)")
    page.goto(page.url)
    expect(rows).to_have_count(len(ids))
    page.keyboard.press("ArrowDown")
    expect(page.locator(".detail .row .faint")).to_contain_text(ids[0])
    page.keyboard.press("c")
    assert [part for part, _ in played(page, 2)] == ["1", "0"]

    for _ in range(2):
        page.keyboard.press("e")
        expect(page.frame_locator("dialog iframe").locator("body")).to_contain_text("which held it out")
        page.keyboard.press("Escape")
    assert len(loads) == 1
    page.keyboard.press("f")
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    give_name(page, "Ann")
    expect(page.locator(".opinions .note")).to_have_text(MARKUP)
    page.get_by_role("link", name="Agree").click()
    expect(rows).to_have_text([re.compile(f"{ids[0]} · flagged")])

    page.get_by_role("link", name="Try a clip").click()
    page.get_by_label("The line").fill("Oh, great.")
    page.keyboard.press("Enter")
    expect(page.locator(".result")).to_contain_text("this line has no clip")
    clip = DEMO / "utterances_final" / "demo_01.mp4"
    page.get_by_label("Clip", exact=True).set_input_files(clip)
    page.get_by_role("button", name="Ask the models").click()
    expect(page.frame_locator("iframe").locator("video")).to_have_js_property("readyState", 4)
    answer = predictor(demo.folder).predict(clip, "Oh, great.").models["cuci"]
    expect(page.locator(".verdict").first).to_contain_text(f"probability {answer.probability:.2f}")
    page.get_by_label("Clip", exact=True).set_input_files({"name": "broken.mp4", "mimeType": "", "buffer": b"text"})
    page.get_by_role("button", name="Ask the models").click()
    expect(page.locator(".result .empty")).to_contain_text("broken.mp4")
    assert loads[1:] == [None]


def test_an_episode_is_labelled_through_a_restart_and_merged(project, start_server, page):
    make_clip(project.raw / "own" / "episode.mkv", seconds=5)
    spans = {"clip": "episode.mkv", "start": lambda n: n, "end": lambda n: n + 0.5}
    project.with_table(table_rows(4, text=lambda n: f"{MARKUP} line {n}", label="", **spans))
    table = (project.raw / "own" / "samples.csv").read_bytes()
    server, port = start_server(0)

    def press(tab, key, then_line):
        tab.keyboard.press(key)
        expect(tab.locator(".place")).to_have_text(f"Line {then_line}")

    page.goto(f"http://127.0.0.1:{port}/?tab=label")
    give_name(page, "Ann")
    expect(page.locator(".line")).to_have_text(f"{MARKUP} line 0")
    assert played(page, 1) == [["0", pytest.approx(0.5, abs=0.06)]]
    press(page, "0", 2)
    press(page, "z", 1)
    press(page, "1", 2)
    page.keyboard.press("t")
    page.get_by_label("Transcript").fill("Fixed 1 u z.")
    page.keyboard.press("Enter")
    expect(page.locator(".line")).to_have_text("Fixed 1 u z.")
    page.keyboard.press("s")
    for key in ("Tab", "ArrowUp", "ArrowUp", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".answering")).to_contain_text("1.00 to 1.80 s")
    page.wait_for_function("() => Math.abs(played.at(-1)?.[1] - 0.8) < 0.06")
    press(page, "0", 3)

    server.kill()
    server.wait()
    page.keyboard.press("1")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    expect(page.locator(".place")).to_have_text("Line 3")
    start_server(port)
    press(page, "u", 4)
    second = page.context.new_page()
    second.goto(f"http://127.0.0.1:{port}/?tab=label")
    expect(second.locator(".progress")).to_contain_text("2 of 4 labelled")
    second.locator("#who").click()
    give_name(second, "Bo")
    expect(second.locator(".progress")).to_contain_text("0 of 4 labelled")
    for line, key in enumerate("111", 2):
        press(second, key, line)
    page.keyboard.press("0")
    expect(page.locator(".progress")).to_contain_text("been through all 4 lines")

    page.get_by_role("link", name="Agree").click()
    expect(page.locator(".agreement")).to_contain_text("ann and bo")
    page.locator("tr[data-id=s1]").click()
    expect(page.locator(".choices")).to_be_visible()
    page.keyboard.press("0")
    expect(page.locator(".list")).to_contain_text("Nothing is left to settle")
    page.get_by_role("button", name="Merge").click()
    expect(page.locator(".good")).to_contain_text("dvc repro")
    project.params = Params.load()
    samples, _ = read_manifest(project.run("ingest").features)
    assert [sample.labels["sarcasm"] for sample in samples] == [1, 0, 1, 0]
    assert (samples[1].utterance, samples[1].clip_span) == ("Fixed 1 u z.", [1, 1.8])
    assert (project.raw / "own" / "samples.csv").read_bytes() == table


def test_an_evaluation_is_browsed_and_explained(served_demo, page, tmp_path):
    rows = [{"id": f"s{n}", "Said": f"another line {n}", "label": n % 2} for n in range(6)]
    write_table(tmp_path / "other" / "lines.csv", rows)
    for seed, row in enumerate(rows):
        make_clip(tmp_path / "other" / f"{row['id']}.mp4", seed=seed)
    evaluate(tmp_path / "other", "auto", Reading(columns={"text": "Said"}), None, True)
    page.goto(served_demo)
    page.locator("#dataset").select_option("evaluations/other")
    expect(page.locator("tbody tr")).to_have_count(6)
    expect(page.locator("tr[data-id=s3] .system").first).to_contain_text("0.")
    page.locator("tr[data-id=s3]").get_by_role("button", name="Explain").click()
    expect(page.frame_locator("dialog iframe").locator("body")).to_contain_text("all folds' models")
