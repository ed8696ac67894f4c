"""Labelling and settling in Chromium, at speed, over a slow link that fails."""

# ruff: noqa: F811  (the imported fixtures are named again as arguments)

import os
import random
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from pipeline.config.params import Params
from pipeline.storage.manifest import read_manifest
from tests.review.browser import all_saved, at_line, chromium, give_name, open_as, page, played, press, serve  # noqa: F401
from tests.review.conftest import bare  # noqa: F401
from tests.support import ROOT, make_clip, table_rows

MARKUP = "<img src=x onerror=alert(1)>"
LABEL = "&tab=label&order=table"


def with_episode(project, **columns):
    make_clip(project.raw / "own" / "episode.mkv", seconds=5)
    spans = {"clip": "episode.mkv", "start": lambda n: n, "end": lambda n: n + 0.5}
    return project.with_table(table_rows(4, label="", **spans, **columns))


@pytest.fixture
def start_command(project, tmp_path_factory):
    processes = []
    home = tmp_path_factory.mktemp("home")

    def start(port):
        command = [sys.executable, "-m", "pipeline.cli", "review", "--no-browser", f"--port={port}", "--prefix=/a/b"]
        environment = os.environ | {"PYTHONPATH": str(ROOT)} | dict.fromkeys(["TMPDIR", "XDG_CONFIG_HOME"], str(home))
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
        url = re.search(r"http://127.0.0.1:(\d+)/a/b/\?token=\w+", processes[-1].stdout.readline())
        return processes[-1], url[0], url[1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_an_episode_is_labelled_through_a_killed_server_and_merged(project, start_command, page):
    with_episode(project, text=lambda n: f"{MARKUP} line {n}")
    table = (project.raw / "own" / "samples.csv").read_bytes()
    server, url, port = start_command(0)
    page.goto(url.partition("?")[0])
    expect(page.locator("main")).to_contain_text("lacks the right token")
    page.goto(f"{url}&tab=label")
    give_name(page, "O'Brien")
    expect(page.locator(".line")).to_have_text(f"{MARKUP} line 0")
    assert played(page, 1) == [["0", pytest.approx(0.5, abs=0.06)]]
    press(page, "0", "z", "1", "t", "ControlOrMeta+a")
    page.keyboard.type("Fixed 1 u z.\n")
    expect(page.locator(".line")).to_have_text("Fixed 1 u z.")
    press(page, "s", "Tab", "ArrowUp", "ArrowUp", "ArrowUp", "Enter")
    expect(page.locator(".answering")).to_contain_text("1.00 to 1.80 s")
    page.wait_for_function("() => Math.abs(played.at(-1)?.[1] - 0.8) < 0.06")
    press(page, "0")
    all_saved(page)

    server.kill()
    server.wait()
    press(page, "u", "0")
    expect(page.locator("#unsaved")).to_contain_text("Not saved yet: 2 changes")
    expect(page.locator(".progress")).to_contain_text("2 of 4 labelled")
    start_command(port)
    expect(page.locator(".progress .good")).to_be_visible()
    page.locator("#who").click()
    give_name(page, "प्रिया")
    expect(page.locator(".progress")).to_contain_text("0 of 4 labelled")
    at_line(page, 1)
    press(page, "1", "1", "1")

    page.get_by_role("link", name="Agree").click()
    expect(page.locator(".agreement")).to_contain_text("o'brien and प्रिया")
    page.locator("tr[data-id=s1]").click()
    press(page, "0")
    expect(page.locator(".list")).to_contain_text("Nothing is left to settle")
    page.get_by_role("button", name="Merge").click()
    expect(page.locator(".good")).to_contain_text("dvc repro")
    project.params = Params.load()
    samples, _ = read_manifest(project.run("ingest").features)
    assert [sample.labels["sarcasm"] for sample in samples] == [1, 0, 1, 0]
    assert (samples[1].utterance, samples[1].clip_span) == ("Fixed 1 u z.", [1, 1.8])
    assert (project.raw / "own" / "samples.csv").read_bytes() == table


def test_a_fix_is_saved_by_answering_or_leaving_and_a_tiny_span_is_not(bare, serve, page):
    server = serve(with_episode(bare))
    at_line(open_as(page, "ann", server.url + LABEL), 1)
    press(page, "t")
    page.keyboard.type(" more")
    page.get_by_role("button", name="not sarcastic").dblclick()
    at_line(page, 2)
    edge = page.get_by_role("slider", name="End of the line")
    expect(edge).to_have_attribute("aria-valuenow", "1.5")
    expect(page.locator(".timed-words span")).to_have_text(["line", "b", "1"])
    track = page.locator(".track").bounding_box()  # from 0 to 3 s
    edge.hover()
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] * 2 / 3, track["y"] + 10, steps=3)
    page.mouse.up()
    press(page, "1", "s", "Tab")
    page.keyboard.type("2.001\n")
    page.get_by_role("button", name="not sarcastic").click()
    at_line(page, 3)
    press(page, "Escape", "n")
    page.keyboard.type("dry")
    page.get_by_role("link", name="Browse").click()
    all_saved(page)
    files = server.files()
    assert files.labels("ann") == {"s0": 0, "s1": 1} and files.mine("ann", "s0")["transcript"] == "line a 0 more"
    assert files.mine("ann", "s1")["span"] == pytest.approx([1, 2], abs=0.02)
    assert (files.mine("ann", "s2")["span"], files.mine("ann", "s2")["note"]) == (None, "dry")


def test_a_second_tab_catches_up_or_asks(bare, serve, page):
    server = serve(bare.with_table(table_rows(3, label="")))
    second = page.context.new_page()
    for tab in (page, second):
        at_line(open_as(tab, "ann", server.url + LABEL), 1)
    second.route("**/api/status*", lambda route: route.abort())  # it cannot know yet
    press(page, "1")
    all_saved(page)
    press(second, "0")
    expect(second.locator("#unsaved")).to_contain_text("already changed this line in another tab")
    second.unroute("**/api/status*")
    at_line(second, 2)
    press(page, "1", "1")
    expect(second.locator(".progress")).to_contain_text("3 of 3 labelled")
    press(second, "0")
    expect(second.locator(".words-side")).to_contain_text("Answer again to replace that")
    assert server.files().labels("ann") == {"s0": 1, "s1": 1, "s2": 1}
    press(page, "z")
    expect(second.locator(".progress")).to_contain_text("2 of 3 labelled")
    press(second, "0")
    all_saved(second)
    assert server.files().labels("ann") == {"s0": 1, "s1": 0}


def test_a_page_that_opens_while_the_params_are_half_written_recovers(bare, serve, page):
    server = serve(bare.with_table(table_rows(3, label="")))
    page.route(
        "**/api/queue*", lambda route: route.fulfill(status=400, json={"error": "params.yaml is empty."}), times=1
    )
    open_as(page, "ann", server.url + LABEL)
    at_line(page, 1)


def test_a_server_that_hangs_or_dies_after_a_write_costs_no_key_and_doubles_none(bare, serve, page):
    server = serve(bare.with_table(table_rows(8, label="")))
    at_line(open_as(page, "ann", server.url + LABEL), 1)
    server.hangs = True
    press(page, "1", "0", "1")
    assert page.locator("#saving").inner_text() == "Saving…"
    expect(page.locator("#unsaved")).to_contain_text("Not saved yet: 3 changes")
    server.hangs = False
    for call, key in (("save", "0"), ("undo", "z")):
        all_saved(page)
        server.dies_after = call
        press(page, key)
        expect(page.locator("#unsaved")).to_contain_text("Not saved yet: 1 change")
        server.restart()
    all_saved(page)
    assert [each["id"] for each in server.files().changes("ann")] == ["s0", "s1", "s2"]

    server.is_down = True
    press(page, "1")
    later = page.context.new_page()
    page.close()
    server.restart()
    expect(open_as(later, "ann", server.url + LABEL).locator(".progress")).to_contain_text("4 of 8 labelled")


def test_keys_stay_after_a_restart_without_the_classes_and_a_reload_is_not_blind(bare, serve, page):
    server = serve(bare.with_table(table_rows(3, label="")).set({"data.task": "mood"}))
    server.restart(classes=["joy", "anger", "fear"])
    server.state.collection("")
    server.files().save("bo", "s1", label="fear")
    at_line(open_as(page, "ann", server.url + LABEL), 1)
    press(page, "3")
    page.get_by_label("Show the predictions").focus()
    press(page, "Space")
    expect(page.locator(".opinions")).to_contain_text("bo")
    server.restart()
    page.reload()
    at_line(page, 2)
    press(page, "2")
    all_saved(page)
    files = server.files()
    assert files.labels("ann") == {"s0": "joy", "s1": "fear"}
    assert [files.mine("ann", id_)["aided"] for id_ in ("s0", "s1")] == [False, True]


@pytest.mark.parametrize(
    ("given", "keys", "labels"),
    [
        ([0.5, 1.5, ""], ["-", "1", ".", "5", "Enter", "2", "Enter"], [-1.5, 2.0]),
        (["joy,fear", "joy", ""], ["1", "2", "Enter", "Enter"], [["fear", "joy"], []]),
    ],
)
def test_numbers_and_several_labels_are_typed_at_speed(bare, serve, page, given, keys, labels):
    server = serve(bare.with_table(table_rows(3, label=given.__getitem__)).set({"data.task": "emotion"}))
    at_line(open_as(page, "ann", server.url + LABEL), 1)
    press(page, *keys)
    all_saved(page)
    assert list(server.files().labels("ann").values()) == labels


def test_settling_acts_on_the_highlighted_line_and_is_undone_as_it_was_done(bare, serve, page):
    server = serve(with_episode(bare))
    files = server.files()
    for labeller, label in (("ann", 1), ("bo", 1), ("dee", 0)):
        for number in range(4):
            files.save(labeller, f"s{number}", label=label, note="a note, " * 20)
    open_as(page, "cy", f"{server.url}&tab=agree")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(4)
    press(page, "ArrowDown", "ArrowDown", "0")
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    expect(page.locator(".deciding .choices")).to_be_in_viewport(ratio=1)
    all_saved(page)
    assert [(each["id"], each["change"]["label"]) for each in files.changes("cy", "decision")] == [("s1", 0)]

    page.get_by_role("button", name="Settle 3 by majority").click()
    expect(rows).to_have_count(0)
    press(page, "z")
    expect(rows).to_have_count(3)
    files.save("ann", "s1", note="Still.")
    files.save("bo", "s1", transcript="Heard again.")
    page.locator("tr[data-id=s1]", has_text="transcripts differ").click()
    expect(page.get_by_role("radio", name="Heard again.")).to_be_checked()
    press(page, "1")
    all_saved(page)
    assert files.call("line", id="s1")["outcome"]["transcript"] == "Heard again."


def test_two_tabs_at_random_always_count_what_the_files_hold(bare, serve, page):
    chance = random.Random(1)
    server = serve(bare.with_table(table_rows(12, label="")))
    tabs = [page, page.context.new_page()]
    for tab in tabs:
        at_line(open_as(tab, "ann", server.url + LABEL), 1)
    counts = set()
    for _ in range(8):
        server.dies_after = chance.choice([None, "save", "undo"])
        for _ in range(chance.randint(1, 7)):
            chance.choice(tabs).keyboard.press(chance.choice(["0", "1", "0", "1", "u", "z", "ArrowLeft", "ArrowRight"]))
        page.wait_for_timeout(chance.randrange(900))
        server.dies_after = None
        server.restart()
        if chance.random() < 0.3:
            chance.choice(tabs).reload()
        for tab in tabs:
            expect(tab.locator(".line")).to_be_visible()
            all_saved(tab)
        files = server.files()
        answers = [files.mine("ann", f"s{number}") for number in range(12)]
        done = sum(answer["label"] is not None for answer in answers)
        counts.add(done)
        for tab in tabs:
            expect(tab.locator(".progress b")).to_have_text(f"{done} of 12 labelled")
            expect(tab.locator(".progress .quiet")).to_have_text(f"{sum(each['unsure'] for each in answers)} unsure")
    assert len(counts) > 3
