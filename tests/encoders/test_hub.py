"""Downloads by the hub's own client, from a server on the loopback address."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants

from pipeline.encoders.weights import UnavailableError, hub
from pipeline.encoders.weights.resolving import resolve, whereabouts

COMMIT = "a" * 40
NEEDED = {"config.json": "{}", "model.safetensors": "weights", "tokenizer.json": "pieces", "chat_template.jinja": "t"}
UNUSED = {"tf_model.h5": "unused", "pytorch_model.bin": "unused", "onnx/config.json": "{}"}
PARAM = "text.turn_encoder"


@pytest.fixture
def remote(tmp_path, monkeypatch):
    state = SimpleNamespace(files=NEEDED | UNUSED, requests=[], fetched=set(), online=True, refusal=None, waits=[])
    state.xet = None  # how the Xet store fails: by its "token" or by its "store"
    state.outage_s, state.starts = 0, []  # the weights break off after 3 bytes, and are gone for so long

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body="", headers=()):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body.encode())

        def do_GET(self):
            state.requests.append(self.path)
            if not state.online:
                return None  # the connection closes without an answer
            if state.refusal and state.refusal[0] in self.path:
                return self.answer(state.refusal[1], headers={"X-Error-Code": state.refusal[2]})
            if "xet-read-token" in self.path:
                store = {
                    "X-Xet-Cas-Url": f"{address}/store",
                    "X-Xet-Access-Token": "t",
                    "X-Xet-Token-Expiration": 2**33,
                }
                body = json.dumps({"casUrl": f"{address}/store", "accessToken": "t", "exp": 2**33})
                return self.answer(200, body, store) if state.xet == "store" else self.answer(404)
            if self.path.startswith("/store"):
                return self.answer(403)
            if "/tree/" in self.path:
                tree = [{"type": "file", "path": k, "size": len(v), "oid": "0"} for k, v in state.files.items()]
                return self.answer(200, json.dumps(tree))
            if "/resolve/" not in self.path:
                return self.answer(200, json.dumps({"id": "lab/model", "sha": COMMIT}))
            name = self.path.split("/", 5)[5]
            content, headers = state.files[name], {"ETag": hashlib.sha1(name.encode()).hexdigest()}
            if state.xet and name == "model.safetensors":
                token = f"{address}/api/models/lab/model/xet-read-token/{COMMIT}"
                headers |= {"X-Xet-Hash": "b" * 64, "X-Xet-Refresh-Route": token}
            if self.command == "GET":
                state.fetched.add(name)
            if self.command == "GET" and state.outage_s and name == "model.safetensors":
                state.starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
                if not start:
                    return self.answer(200, content[:3], headers | {"Content-Length": len(content)})
                return self.answer(206, content[start:], headers) if sum(state.waits) > state.outage_s else None
            return self.answer(200, content, headers)

        do_HEAD = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1)
        monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", state.waits.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub._hub_answers.cache_clear()
        yield state
        hub._hub_answers.cache_clear()
        server.shutdown()


def test_only_what_is_needed_is_fetched_and_the_hub_is_not_asked_again(remote, tmp_path):
    weights = resolve("lab/model", tmp_path, PARAM)
    assert remote.fetched == set(NEEDED) and weights.revision == COMMIT
    remote.requests.clear()
    assert resolve("lab/model", tmp_path, PARAM) == weights
    assert whereabouts("lab/model", tmp_path) == "downloaded"
    assert remote.requests == []


@pytest.mark.parametrize("present", [["config.json"], ["config.json", "model.safetensors"]])
def test_a_half_downloaded_model_is_completed(remote, tmp_path, present):
    for name in present:
        huggingface_hub.hf_hub_download("lab/model", name)
    remote.fetched.clear()
    resolve("lab/model", tmp_path, PARAM)
    assert remote.fetched == set(NEEDED) - set(present)


def test_a_file_that_is_cut_short_is_fetched_again(remote, tmp_path):
    file = resolve("lab/model", tmp_path, PARAM).path / "model.safetensors"
    file.write_text("wei")
    resolve("lab/model", tmp_path, PARAM)
    assert file.read_text() == "weights"


def test_a_cache_that_another_program_filled_is_used_offline_without_waiting(remote, tmp_path):
    for name in NEEDED:
        huggingface_hub.hf_hub_download("lab/model", name)
    remote.online = False
    remote.requests.clear()
    assert [resolve("lab/model", tmp_path, PARAM).revision for _ in range(3)] == [COMMIT] * 3
    assert len(remote.requests) == 1 and remote.waits == []


def test_half_a_model_and_no_hub(remote, tmp_path):
    (resolve("lab/model", tmp_path, PARAM).path / "tokenizer.json").unlink()
    remote.online = False
    assert whereabouts("lab/model", tmp_path) is None
    with pytest.raises(UnavailableError, match=r"text.turn_encoder is lab/model.*cannot be reached.*local copy"):
        resolve("lab/model", tmp_path, PARAM)


@pytest.mark.parametrize("shard", ["model-{}-of-00002.safetensors", "model.safetensors-{}-of-00002.safetensors"])
def test_shards_are_those_that_the_index_names(remote, tmp_path, shard):
    shards = {shard.format(number): number for number in ("00001", "00002")}
    index = json.dumps({"weight_map": {number: name for name, number in shards.items()}})
    needed = {"config.json": "{}", "model.safetensors.index.json": index, **shards}
    remote.files = needed | UNUSED
    resolve("lab/model", tmp_path, PARAM)
    assert remote.fetched == set(needed)


def test_one_file_of_a_repository(remote, tmp_path):
    remote.files["small/people.pt"] = "detector"
    assert resolve("lab/model/small/people.pt", tmp_path, "vision.detector").path.read_text() == "detector"
    assert remote.fetched == {"small/people.pt"}


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        (("/api/", 429, ""), "rate limit.*Wait"),
        (("/resolve/", 429, ""), "rate limit.*Wait"),
        (("/resolve/", 401, "GatedRepo"), "gated.*Accept its terms at huggingface.co/lab/model"),
        (("/api/", 401, "RepoNotFound"), "no such model.*Correct the name"),
        (("/api/", 404, "RevisionNotFound"), "no such revision"),
    ],
)
def test_each_refusal_has_its_own_remedy(remote, tmp_path, refusal, message):
    remote.refusal = refusal
    with pytest.raises(UnavailableError, match=message):
        resolve("lab/model", tmp_path, PARAM)


@pytest.mark.parametrize("failing", ["token", "store"])
def test_weights_come_by_http_where_the_xet_store_fails(remote, tmp_path, failing, capsys):
    pytest.importorskip("hf_xet")
    remote.xet = failing
    weights = resolve("lab/model", tmp_path, PARAM)
    assert (weights.path / "model.safetensors").read_text() == "weights"
    assert any(path.startswith("/store") for path in remote.requests) == (failing == "store")
    assert "Xet store does not answer" in capsys.readouterr().err


def test_weights_go_on_from_where_they_broke_off_after_an_outage(remote, tmp_path):
    remote.outage_s = 60
    assert (resolve("lab/model", tmp_path, PARAM).path / "model.safetensors").read_text() == "weights"
    assert remote.starts[0] == 0 and set(remote.starts[1:]) == {3}


def test_a_hub_that_answers_is_not_called_unreachable(remote, tmp_path):
    remote.outage_s = 1e9
    with pytest.raises(UnavailableError, match="the hub answers, and the download failed"):
        resolve("lab/model", tmp_path, PARAM)
