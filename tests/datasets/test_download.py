"""Fetching MUStARD, from a server on the loopback address."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from pipeline.datasets.corpora import download
from pipeline.messages.errors import DeadpanError
from tests.support import DEMO

ZIP = "mmsd_raw_data.zip"


def archive(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return out.getvalue()


@pytest.fixture
def server(project, monkeypatch):
    clips = {str(path.relative_to(DEMO)): path.read_bytes() for path in DEMO.glob("*/*.mp4")}
    files = {
        name: (DEMO / name).read_bytes() for name in ("sarcasm_data.json", "split_indices.p", "mustard++_text.csv")
    }
    files[ZIP] = archive(clips | {"__MACOSX/._a.mp4": b"x"})
    state = SimpleNamespace(files=files, asked=[], starts=[], drop_after={})

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name, start = self.path.rpartition("/")[2], int(self.headers.get("Range", "bytes=0-")[6:-1])
            content = state.files.get(name, b"")
            self.send_response((206 if start else 200) if content else 404)
            self.send_header("Content-Length", str(len(content) - start))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", download.HUB_REVISION)
            self.end_headers()
            return name, start, content

        def do_GET(self):
            name, start, content = self.do_HEAD()
            state.asked.append(name)
            state.starts.append(start)
            self.wfile.write(content[start : start + state.drop_after.get(name, len(content))])

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        address = f"http://127.0.0.1:{http.server_port}"
        for role, remote in download.REMOTES.items():
            checksum = hashlib.sha256(state.files[remote.name]).hexdigest()
            monkeypatch.setitem(
                download.REMOTES, role, download.Remote(remote.name, f"{address}/{remote.name}", checksum)
            )
        monkeypatch.setenv("HF_ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE", 1 << 16)
        monkeypatch.setattr("time.sleep", lambda _: None)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        project.set({"data.name": "mustard"})
        yield state
        http.shutdown()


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


def test_an_archive_that_is_not_the_published_one_is_named(project, server, capsys):
    server.files[ZIP] = archive({"utterances_final/demo_01.mp4": (DEMO / "utterances_final/demo_01.mp4").read_bytes()})
    project.run("ingest")
    assert "differs from the published file" in capsys.readouterr().err


@pytest.mark.parametrize("name", [ZIP, "sarcasm_data.json"])
def test_an_interrupted_download_leaves_nothing_and_is_repeated(project, server, name):
    server.drop_after[name] = 100
    with pytest.raises(DeadpanError, match=f"Put these files in place(.|\n)*raw/mustard/{name}, from http"):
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
