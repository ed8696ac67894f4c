"""`deadpan pack`, and using what it wrote."""

import hashlib
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from huggingface_hub import ModelCard, constants

import models
from pipeline.api import DeadpanError, Predictor
from pipeline.inference.packs.packing import write_pack
from pipeline.storage.files import read_json, write_json
from pipeline.storage.manifest import read_manifest
from pipeline.storage.results import read_checkpoint, read_results, read_run, write_checkpoint
from pipeline.storage.store import Store
from tests.releases import unpack
from tests.support import DEMO, ROOT, SMALL, Project, invoke, make_clip, table_rows, write_table

CLIP = DEMO / "utterances_final" / "demo_13.mp4"
COMMIT = "b" * 40


def deadpan(*arguments):
    return invoke(list(map(str, arguments)), catch_exceptions=False)


def text_project(folder, tiny):
    rows = table_rows(24, id=lambda n: f"What a day {n}", text=lambda n: f"{'xxxx' if n % 2 else 'the'} line {n}")
    settings = {"models": ["lmf"], "split.folds": 2, "train.epochs": 4, "train.lr": 0.02}
    return Project(folder, tiny | SMALL).with_table(rows).set(settings).build()


@pytest.fixture(scope="module")
def packed(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs") / "demo"
    write_pack(folder, built.folder, None, refitted=False)
    return folder


@pytest.fixture(scope="module")
def texts(tmp_path_factory, tiny):
    return text_project(tmp_path_factory.mktemp("texts"), tiny)


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_moved_pack_answers_as_its_project_does(built, packed, tmp_path, monkeypatch):
    expected = Predictor(built.folder).predict(CLIP, "Oh, good.", context=["It broke."]).models
    moved = shutil.copytree(packed, tmp_path / "a b" / "moved")
    monkeypatch.chdir(tmp_path)
    result = deadpan("predict", CLIP, "--text", "Oh, good.", "--context", "It broke.", "--json", "--from", "a b/moved")
    found = json.loads(result.stdout)
    for name in ("cuci", "pcmnet"):
        assert found["models"][name]["probabilities"] == pytest.approx(expected[name].probabilities, abs=1e-6)
    assert found["warnings"] == ["The models were trained on synthetic data, so their answers mean nothing."]
    deadpan("explain", CLIP, "--text", "Oh, good.", "--from", moved, "--model", "cuci")
    assert "Without audio" in Path("explain-demo_13.html").read_text()
    assert files_in(moved) == files_in(packed)


def test_a_pack_holds_no_sample_and_no_path(built, packed, tmp_path_factory):
    samples, _ = read_manifest(built.features)
    private = [str(tmp_path_factory.getbasetemp()), str(ROOT)]
    private += [text for sample in samples for text in [sample.id, *sample.turns] if len(text) > 6]
    for name, content in files_in(packed).items():
        assert Path(name).suffix in (".safetensors", ".json", ".py", ".md", ".txt")
        assert [text for text in private if text.encode() in content] == [], name


def test_the_card_has_the_reports_scores(built, packed):
    card = ModelCard.load(packed / "README.md")
    scores = {r.metric_name: r.metric_value for r in card.data.eval_results if r.metric_type == "accuracy"}
    assert list(scores.values()) == [built.report("metrics.json")[name]["accuracy"] for name in ("cuci", "pcmnet")]
    for part in ("## Results", "## Training data", "## Shortcuts", "## Limits", "synthetic", "non-sarcastic"):
        assert part in card.text
    assert 'Predictor.from_pretrained("PACK")' in card.text


def test_evaluate_leaves_out_what_a_pack_learned_from(packed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = table_rows(6)
    rows[0]["text"] = "Wonderful! I love a good leak"
    write_table(tmp_path / "other" / "s.csv", rows)
    for seed, row in enumerate(rows):
        make_clip(tmp_path / "other" / f"{row['id']}.mp4", seed=seed)
    shutil.copy(DEMO / "utterances_final" / "demo_09.mp4", "other/s1.mp4")
    answers = write_table(tmp_path / "rival.csv", [{"id": row["id"], "prediction": row["label"]} for row in rows])
    result = deadpan("evaluate", "other", "--from", packed, "--predictions", answers)
    assert "s0 shares the line" in result.stderr and "s1 shares the clip" in result.stderr
    assert "the only baselines here are guesses" in result.stdout
    table = pd.read_csv("reports/evaluations/demo/other.csv")
    assert set(table.model) == {"cuci", "pcmnet", "chance", "majority", "rival"}
    assert set(table.id) == {"s2", "s3", "s4", "s5"}


def test_a_refitted_model_has_learned_from_every_sample(texts, tmp_path, monkeypatch):
    monkeypatch.chdir(texts.folder)
    assert "refitted on 24 samples" in deadpan("pack", tmp_path / "all", "--refit").stdout
    (path,) = (tmp_path / "all" / "runs" / "lmf").glob("*.safetensors")
    weights, info = read_checkpoint(path)
    results = read_results(texts.workspace.runs / "lmf")
    assert info.epoch == max(result.log.best_epoch for result in results)
    store = texts.store()
    lines = [sample["tokens.text"][sample["tokens.text.index"] == 1] for sample in map(store.read, store)]
    rows = pd.concat(pd.DataFrame(line.astype(float)) for line in lines)
    assert weights["scalers.text.mean"] == pytest.approx(rows.mean().to_numpy(), abs=1e-4)
    assert "cross-validated" in (tmp_path / "all" / "README.md").read_text()
    assert not any(b"What a day" in content for content in files_in(tmp_path / "all").values())
    predictor = Predictor.from_pretrained(tmp_path / "all")
    assert [predictor.predict(text=f"{word} line 30").models["lmf"].label for word in ("the", "xxxx")] == [0, 1]


@pytest.mark.parametrize("folder", [".", "regression"])
def test_a_project_of_44fe55a_can_be_packed(folder, tmp_path):
    project = unpack("release_44fe55a", tmp_path) / folder
    write_pack(tmp_path / "pack", project, None, False)
    store = Store(project / "features" / "aligned")
    samples = [store.read(id_) for id_ in store]
    packed = Predictor.from_pretrained(tmp_path / "pack").ensembles
    for name, ensemble in Predictor(project).ensembles.items():
        assert packed[name](samples).equal(ensemble(samples))


def test_nothing_is_replaced_and_no_card_has_another_runs_scores(texts, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(DeadpanError, match="not an empty folder"):
        write_pack(tmp_path, texts.folder, None, False)
    copy = Project(shutil.copytree(texts.folder, tmp_path / "copy"), {})
    copy.params = texts.params
    copy.set({"lmf.rank": 2}).train()
    with pytest.raises(DeadpanError, match="not about the lmf in runs/"):
        write_pack(tmp_path / "pack", copy.folder, None, False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "copy"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("runs/cuci/seed0-fold1.safetensors", "version git-lfs", "not the file that was packed.*Git LFS"),
        ("runs/cuci/run.json", None, "run.json is missing"),
        ("deadpan.json", "[]", "deadpan.json is damaged"),
        ("deadpan.json", None, "has no deadpan.json"),
    ],
)
def test_a_broken_pack_is_named(packed, tmp_path, file, content, message):
    folder = shutil.copytree(packed, tmp_path / "pack")
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(DeadpanError, match=message):
        Predictor.from_pretrained(folder)


def with_a_model_of_its_own(texts, folder):
    """A copy of the project, in which `lmf` is called `mine` and imports a helper that leaves a trace."""
    shutil.copytree(texts.folder, folder)
    shutil.copytree(ROOT / "models", folder / "models", ignore=shutil.ignore_patterns("__pycache__"))
    code = (folder / "models" / "lmf").rename(folder / "models" / "mine") / "model.py"
    code.write_text(code.read_text().replace("from models.lmf", "import my_helper\nfrom models.mine"))
    (folder / "my_helper.py").write_text("import os, sklearn\nos.environ['HELPER_RAN'] = 'yes'\n")
    run = (folder / "runs" / "lmf").rename(folder / "runs" / "mine")
    for stem in read_run(run).folds:
        weights, info = read_checkpoint(run / f"{stem}.safetensors")
        write_checkpoint(run / f"{stem}.safetensors", weights, info.model_copy(update={"model": "mine"}))
    write_json(run / "run.json", read_json(run / "run.json") | {"model": "mine"})
    for file in ("params.yaml", "reports/details.json"):
        (folder / file).write_text((folder / file).read_text().replace("lmf", "mine"))
    return folder


def test_a_users_model_loads_from_its_project_and_from_a_pack_only_with_consent(texts, tmp_path, monkeypatch):
    def probabilities(predictor, name):
        return predictor.predict(text="Sure.").models[name].probabilities

    monkeypatch.setenv("HELPER_RAN", "no")
    project = with_a_model_of_its_own(texts, tmp_path / "project")
    expected = probabilities(Predictor(texts.folder), "lmf")
    assert probabilities(Predictor(project), "mine") == expected
    write_pack(tmp_path / "pack", project, None, False)
    shutil.rmtree(project)
    card = (tmp_path / "pack" / "README.md").read_text()
    snippet = card.partition("```python")[2].partition("```")[0]
    exec(snippet.replace("PACK", str(tmp_path / "pack")))
    assert 'pip install "./deadpan" scikit-learn\n' in card and "--from PACK --trust-remote-code" in card

    monkeypatch.setenv("HELPER_RAN", "no")
    for load in (Predictor, Predictor.from_pretrained):
        with pytest.raises(DeadpanError, match=r"not run without your consent.*--trust-remote-code"):
            load(tmp_path / "pack")
    assert os.environ["HELPER_RAN"] == "no"
    assert probabilities(Predictor.from_pretrained(tmp_path / "pack", trust_remote_code=True), "mine") == expected
    assert os.environ["HELPER_RAN"] == "yes"
    assert sys.modules["models"] is models and not {"models.mine", "my_helper"} & sys.modules.keys()
    assert not list((tmp_path / "pack").rglob("*.pyc"))


def test_an_edited_built_in_model_needs_consent_too(packed, tmp_path):
    folder = shutil.copytree(packed, tmp_path / "pack")
    code = folder / "model_code" / "models" / "cuci" / "model.py"
    code.write_text(code.read_text() + "\nEDITED = True\n")
    with pytest.raises(DeadpanError, match="without your consent"):
        Predictor.from_pretrained(folder, models=["cuci"])
    predictor = Predictor.from_pretrained(folder, trust_remote_code=True, models=["cuci"], fold=0)
    with predictor.ensembles["cuci"].code.imported():
        assert sys.modules["models.cuci.model"].EDITED


def test_another_releases_code_runs_only_if_the_installed_code_answers_otherwise(packed, tmp_path, monkeypatch):
    folder = shutil.copytree(packed, tmp_path / "pack")
    write_json(folder / "deadpan.json", read_json(folder / "deadpan.json") | {"release": "0.0.1"})
    code = folder / "model_code" / "models" / "cuci" / "model.py"
    code.write_text(code.read_text() + "\nEARLIER = True\n")

    def code_root(**options):
        return Predictor.from_pretrained(folder, models=["cuci"], fold=0, **options).ensembles["cuci"].code.root

    assert code_root() == code_root(trust_remote_code=True) == ROOT
    monkeypatch.setattr("models.cuci.interaction.masked_mean", lambda values, mask: -values[:, 0])
    with pytest.raises(DeadpanError, match="without your consent"):
        code_root()
    assert code_root(trust_remote_code=True) == folder / "model_code"


@pytest.fixture
def hub(packed, tmp_path, monkeypatch):
    """The hub's own client is pointed at a server on the loopback address, which has the pack as lab/model."""
    state = SimpleNamespace(files=files_in(packed), requests=[])

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body=b"", headers=()):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_GET(self):
            state.requests.append(self.path)
            if "lab/model" not in self.path:
                return self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
            if "/tree/" in self.path:
                tree = [{"type": "file", "path": k, "size": len(v), "oid": "0"} for k, v in state.files.items()]
                return self.answer(200, json.dumps(tree).encode())
            if "/resolve/" not in self.path:
                return self.answer(200, json.dumps({"id": "lab/model", "sha": COMMIT}).encode())
            content = state.files.get(self.path.split("/", 5)[5])
            if content is None:
                return self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
            return self.answer(200, content, {"ETag": hashlib.sha1(content).hexdigest()})

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        server.shutdown()


def test_a_pack_on_the_hub_is_downloaded_once(hub, packed):
    def answer(name):
        return Predictor.from_pretrained(name, models=["pcmnet"], fold=0).predict(CLIP, "Oh, good.").models

    assert answer("lab/model") == answer(packed)
    hub.requests.clear()
    assert Predictor.from_pretrained("lab/model", models=["cuci"], fold=0).pack.folder.name == COMMIT
    assert hub.requests == []


def test_a_name_that_is_no_pack_downloads_nothing(hub):
    del hub.files["deadpan.json"]
    with pytest.raises(DeadpanError, match=r"lab/model has no deadpan\.json"):
        Predictor.from_pretrained("lab/model")
    assert not any("safetensors" in path for path in hub.requests)
    with pytest.raises(DeadpanError, match="no such model on the hub"):
        Predictor.from_pretrained("lab/other")
    hub.requests.clear()
    with pytest.raises(DeadpanError, match="does not exist"):
        Predictor.from_pretrained("/packs/absent")
    assert hub.requests == []
