"""Downloading corpora, by ingest and by `deadpan get`, from a server on the loopback address."""

import hashlib
import io
import json
import shlex
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from pipeline.commands import get
from pipeline.config.params import parse_overrides
from pipeline.datasets.corpora import download
from pipeline.messages.errors import DeadpanError
from tests.support import DEMO, invoke

ZIP = "mmsd_raw_data.zip"


def archive(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return out.getvalue()


@pytest.fixture
def mirror(project, monkeypatch):
    """Serves `files` by the end of their address. Time passes only by the waits that it records."""
    state = SimpleNamespace(files={}, asked=[], starts=[], drop_after={}, waits=[], outage_s=0, has_ranges=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            if start and sum(state.waits) < state.outage_s:
                return  # the connection closes without an answer
            start *= state.has_ranges
            asked = unquote(self.requestline.split()[1])  # `self.path` hides a double slash
            name = next((name for name in state.files if asked.endswith(name) and "//" not in asked), None)
            content = state.files.get(name, b"")
            self.send_response((206 if start else 200) if content else 404)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            state.asked.append(name)
            state.starts.append(start)
            self.wfile.write(content[start : start + state.drop_after.get(name, len(content))])

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        for variable in ("HF_ENDPOINT", "DEADPAN_GITHUB_ENDPOINT"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{http.server_port}/")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(download, "time", SimpleNamespace(sleep=state.waits.append))
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http.shutdown()


def pinned_to(content, remote):
    return replace(remote, sha256=hashlib.sha256(content).hexdigest())


@pytest.fixture
def server(project, mirror, monkeypatch):
    """The mirror, with the synthetic dialogues in MUStARD's place."""
    clips = {str(path.relative_to(DEMO)): path.read_bytes() for path in DEMO.glob("*/*.mp4")}
    for name in ("sarcasm_data.json", "split_indices.p", "mustard++_text.csv"):
        mirror.files[name] = (DEMO / name).read_bytes()
    mirror.files[ZIP] = archive(clips | {"__MACOSX/utterances_final/._demo_01.mp4": b"x"})
    for role, remote in download.REMOTES.items():
        monkeypatch.setitem(download.REMOTES, role, pinned_to(mirror.files[remote.name], remote))
    project.set({"data.name": "mustard"})
    return mirror


def test_fetches_only_what_is_missing_and_needed(project, server):
    project.set({"data.modalities": ["text"]}).run("ingest")
    assert len(server.asked) == 3 and ZIP not in server.asked
    project.set({"data.modalities": ["text", "audio"]}).run("ingest", "ingest")
    assert server.asked[3:] == [ZIP]
    assert all(row["clip_sha256"] and row["valence"] is not None for row in project.rows("samples"))
    assert not (project.raw / "mustard" / "__MACOSX").exists()


def test_a_dropped_connection_is_taken_up_where_it_broke_off(project, server, capsys):
    step = server.drop_after[ZIP] = 1 << 18
    assert all(row["clip_sha256"] for row in project.run("ingest").rows("samples"))
    assert server.starts[3:] == list(range(0, len(server.files[ZIP]), step)) and len(server.starts[3:]) > 6
    assert "differs" not in capsys.readouterr().err


def test_an_outage_of_a_minute_costs_no_byte_twice(project, server):
    server.drop_after[ZIP], server.outage_s = 1 << 20, 60
    assert all(row["clip_sha256"] for row in project.run("ingest").rows("samples"))
    assert server.starts[3:] == list(range(0, len(server.files[ZIP]), 1 << 20)) and sum(server.waits) >= 60


def test_the_next_run_goes_on_from_where_the_last_gave_up(project, server, capsys):
    server.drop_after[ZIP], server.outage_s = 1 << 20, 1e9
    with pytest.raises(DeadpanError, match=r"no connection; the next run goes on from 1\.0 MB"):
        project.run("ingest")
    server.drop_after.clear()
    server.outage_s = 0
    assert all(row["clip_sha256"] for row in project.run("ingest").rows("samples"))
    assert server.starts[3:] == [0, 1 << 20] and "differs" not in capsys.readouterr().err
    assert not list(project.folder.rglob("*.part"))


def test_a_server_without_ranges_gives_the_whole_file_again(project, server, capsys):
    server.drop_after[ZIP], server.has_ranges = 1 << 20, False
    with pytest.raises(DeadpanError, match="no connection"):
        project.run("ingest")
    server.drop_after.clear()
    assert all(row["clip_sha256"] for row in project.run("ingest").rows("samples"))
    assert "differs" not in capsys.readouterr().err


def test_an_archive_that_is_not_the_published_one_is_named(project, server, capsys):
    server.files[ZIP] = archive({"utterances_final/demo_01.mp4": (DEMO / "utterances_final/demo_01.mp4").read_bytes()})
    project.run("ingest")
    assert "differs from the published file" in capsys.readouterr().err


@pytest.mark.parametrize("name", [ZIP, "sarcasm_data.json"])
def test_an_interrupted_download_leaves_nothing_and_is_repeated(project, server, name):
    server.drop_after[name] = 100
    with pytest.raises(DeadpanError, match=f"put these files in place(.|\n)*raw/mustard/{name}, from http"):
        project.run("ingest")
    assert not list(project.folder.rglob(name))
    server.drop_after.clear()
    assert len(project.run("ingest").rows("samples")) == 30


def test_interrupted_unpacking_resumes_and_keeps_the_users_files(project, server):
    mine = project.raw / "mustard" / "utterances_final" / "demo_01.mp4"
    mine.parent.mkdir(parents=True)
    mine.write_bytes(b"mine")
    (project.raw / "mustard" / download.UNFINISHED).touch()
    project.run("ingest")
    assert mine.read_bytes() == b"mine" and len(list(project.raw.rglob("*.mp4"))) == 60


def test_a_wrong_checksum_is_refused(project, server):
    server.files["sarcasm_data.json"] += b" "
    with pytest.raises(DeadpanError, match="wrong checksum"):
        project.run("ingest")
    assert not (project.raw / "mustard" / "sarcasm_data.json").exists()


def test_missing_valence_alone_is_a_warning(project, server, capsys):
    del server.files["mustard++_text.csv"]
    project.run("ingest")
    assert "could not download the valence" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("member", "cause"), [("../out.mp4", "outside"), ("a/../../out.mp4", "outside"), ("big.mp4", "over the limit")]
)
def test_an_archive_stays_inside_its_folder_and_limit(tmp_path, monkeypatch, member, cause):
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 100)
    (tmp_path / "in").mkdir()
    (tmp_path / ZIP).write_bytes(archive({"fine.mp4": b"x", member: b"x" * (200 if "big" in member else 1)}))
    with pytest.raises(DeadpanError, match=cause):
        download.unpack(tmp_path / ZIP, tmp_path / "in")
    assert not list(tmp_path.rglob("*.mp4"))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_archive_stops_the_run_before_any_clip_is_written(project, server, compression):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", compression) as file:
        file.writestr("utterances_final/demo_01.mp4", b"the first clip")
        file.writestr("utterances_final/demo_02.mp4", bytes(range(256)) * 40)
    start = out.getvalue().index(b"demo_02.mp4") + 11
    server.files[ZIP] = out.getvalue()[:start] + b"\xff" * 20 + out.getvalue()[start + 20 :]
    with pytest.raises(DeadpanError, match=r"cannot be unpacked.*Fetch it again"):
        project.run("ingest")
    assert not list(project.raw.rglob("*.mp4"))


def run_get(*arguments):
    """Returns what it printed, and the settings of the command that it names as the next step."""
    result = invoke(["get", *arguments], catch_exceptions=False)
    words = shlex.split(result.stdout.partition("Next: dvc exp run")[2])
    return result.output, parse_overrides(words[1::2])


def test_get_lists_the_corpora_and_refuses_others(project, tmp_path, monkeypatch):
    assert [line.split()[0] for line in run_get()[0].splitlines()] == list(get.CORPORA)
    with pytest.raises(DeadpanError, match=r"cannot download '\.\./x'. Choose from mustard, mustard_video"):
        run_get("../x")
    (project.folder / "params.yaml").unlink()
    with pytest.raises(DeadpanError, match="Run this in a project"):
        run_get("mustard")


def test_get_says_the_licence_and_keeps_the_users_files(project, server):
    printed, settings = run_get("mustard", "--no-clips")
    assert "Licence: MIT" in printed and "Cite: Castro et al." in printed and ZIP not in server.asked
    assert len(project.set(settings).run("ingest").rows("samples")) == 30
    mine = project.raw / "mustard" / "sarcasm_data.json"
    mine.write_text(edited := mine.read_text() + "\n")
    assert "sarcasm_data.json differs from the published file, and is kept" in run_get("mustard")[0]
    assert mine.read_text() == edited and len(list(project.raw.rglob("*.mp4"))) == 60 and len(server.asked) == 4


@pytest.mark.parametrize("has_mustard", [False, True])
def test_get_picks_the_clips_of_mustard_video(project, server, monkeypatch, has_mustard):
    ids = [f"demo_{number:02}" for number in range(3, 29)]
    monkeypatch.setattr(get, "VIDEO_IDS", " ".join(ids))
    if has_mustard:
        run_get("mustard")
    settings = run_get("mustard_video")[1]
    run_get("mustard_video")
    assert sorted(path.stem for path in (project.raw / "mustard_video").rglob("*.mp4")) == ids
    assert server.asked.count(ZIP) == 1
    rows = project.set(settings).run("ingest").rows("samples")
    assert [row["id"] for row in rows if row["clip_sha256"] and None not in (row["fold"], row["valence"])] == ids


def test_an_archive_that_lacks_a_chosen_clip_gives_no_dataset(project, server, monkeypatch):
    monkeypatch.setattr(get, "VIDEO_IDS", "demo_01 demo_02")
    server.files[ZIP] = archive({"utterances_final/demo_01.mp4": b"clip"})
    with pytest.raises(DeadpanError, match=r"lacks 1 of the clips, such as demo_02\.mp4"):
        run_get("mustard_video")
    assert not (project.raw / "mustard_video" / "sarcasm_data.json").exists()


def test_get_says_where_the_clips_are_that_it_cannot_download(project, server):
    printed, settings = run_get("mustard_pp")
    assert "Google Drive" in printed and "into raw/mustard_pp" in printed
    assert settings == {"data.name": "mustard_pp", "data.modalities": ["text"]}
    assert (project.raw / "mustard_pp" / "mustard++_text.csv").read_bytes() == server.files["mustard++_text.csv"]


def test_get_names_the_table_that_is_missing_and_keeps_the_others(project, mirror, monkeypatch):
    tables = {remote.name: remote.name.encode() for remote in get.MELD_TABLES}
    monkeypatch.setattr(get, "MELD_TABLES", [pinned_to(tables[remote.name], remote) for remote in get.MELD_TABLES])
    mirror.files = {name: content for name, content in tables.items() if "dev" not in name}
    with pytest.raises(DeadpanError, match=r"raw/meld/dev_sent_emo.csv, from http.*status 404"):
        run_get("meld")
    mirror.files, mirror.asked[:] = tables, []
    assert "GPL-3.0" in run_get("meld")[0] and mirror.asked == ["dev_sent_emo.csv"]
    assert {path.name: path.read_bytes() for path in (project.raw / "meld").iterdir()} == tables


def as_published(answers):
    rows = [f'"A: Oh,\n great.","B: x\n",BBT,1,"assistant\n\nsarcastic",{answer}\n' for answer in answers]
    return ("Text,Context,Show,Label,llm_output,pred\n" + "".join(rows)).encode()


def test_outside_predictions_get_their_ids_and_are_checked(project, server, monkeypatch):
    ids = list(json.loads(server.files["sarcasm_data.json"]))
    answers = [number % 3 // 2 for number in range(len(ids))]
    table = "id,prediction\n" + "".join(f"{id_},{answer}\n" for id_, answer in zip(ids, answers, strict=True))
    for name, remote in get.OUTSIDE_PREDICTIONS.items():
        monkeypatch.setitem(get.OUTSIDE_PREDICTIONS, name, pinned_to(table.encode(), remote))
    server.files["output_io_mustard.csv"] = as_published(answers[1:])
    with pytest.raises(DeadpanError, match="wrong checksum"):
        run_get("outside_predictions")
    server.files["output_io_mustard.csv"] = as_published(answers)
    settings = run_get("outside_predictions")[1]
    assert [(project.folder / path).read_text() for path in settings["baselines.predictions"]] == [table, table]
    scored = project.set(settings | {"models": ["lmf"], "train.epochs": 1}).build().report("metrics.json")
    assert any("llama" in system for system in scored)


def test_the_published_files_have_the_pinned_checksums(project, mirror, real_data):
    """The mirror serves the real tables. The archive has the real ids, with a few bytes for each clip."""
    for folder in ("mustard", "mustard_pp", "meld"):
        mirror.files |= {path.name: path.read_bytes() for path in (real_data / folder).iterdir()}
    for name, remote in get.OUTSIDE_PREDICTIONS.items():
        rows = (real_data / "outside_predictions" / name).read_text().split()[1:]
        mirror.files[remote.path] = as_published(row[-1] for row in rows)
    ids = json.loads(mirror.files["sarcasm_data.json"])
    mirror.files[ZIP] = archive({f"utterances_final/{id_}.mp4": id_.encode() for id_ in ids})
    for name in ("mustard_video", "mustard_pp", "meld", "outside_predictions"):
        run_get(name)
        fetched, real = (
            {path.relative_to(root): path for path in root.rglob("*.*")}
            for root in (project.raw / name, real_data / name)
        )
        assert fetched.keys() == real.keys()
        for path in fetched:
            if path.suffix == ".json":
                assert json.loads(fetched[path].read_bytes()) == json.loads(real[path].read_bytes())
            elif path.suffix == ".csv":
                assert fetched[path].read_bytes() == real[path].read_bytes()
