"""A hash of code holds what the reached definitions do, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count

import pytest

from pipeline.provenance import code, differences
from pipeline.provenance.definitions import scan
from pipeline.schema.provenance import Provenance
from tests.support import ROOT

SOURCE = '''
def scale(values: list[float], name: str) -> list[float]:
    """Doubles them."""
    heading = f"{name} is empty"
    if not values:
        raise ValueError(listing(heading, ["Add some."]))
    warn("this is slow")
    assert name, "it has a name"
    prompt = "a photo of a person"
    return Loss(reduction="sum")([2 * value for value in values], prompt)
'''


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("is empty", "has nothing in it", False),
        ("Add some.", "Give it values.", False),
        ("this is slow", "please wait", False),
        ("it has a name", "callers name it", False),
        ("Doubles them.", "Twice each.", False),
        ("list[float], name", "Sequence[float], name", False),
        ("2 *", "3 *", True),
        ("a photo of", "a picture of", True),
        ('"sum"', '"mean"', True),
        ("if not values", "if values", True),
        ("ValueError", "ClipError", True),
    ],
)
def test_what_counts_as_other_code(old, new, matters):
    assert old in SOURCE
    assert (behaviour_of(SOURCE.replace(old, new)) != behaviour_of(SOURCE)) == matters


def behaviour_of(source):
    return scan(source.encode(), "mine", "").definitions["scale"].behaviour


@pytest.fixture
def version(tmp_path, monkeypatch):
    """The version of `run` in the first of these modules, which are in a project's package `models.own`."""
    roots = (tmp_path / str(number) for number in count())

    def forget():
        for value in vars(code).values():
            getattr(value, "cache_clear", int)()

    def of(**sources):
        folder = next(roots) / "models" / "own"
        folder.mkdir(parents=True)
        for name, source in sources.items():
            (folder / (name.replace("_txt", ".txt") if name.endswith("_txt") else f"{name}.py")).write_text(source)
        forget()
        monkeypatch.setattr(code, "ROOT", folder.parents[1])
        return code.code_of(f"models.own.{next(iter(sources))}.run").version

    yield of
    forget()


@pytest.mark.parametrize(
    "main",
    [
        "from . import helper\ndef run(): return helper.x",
        "from .helper import x as y\ndef run(): return y",
        "import models.own.helper\ndef run(): return models.own.helper.x",
        "def run():\n from models.own.helper import x\n return x",
        "from .helper import *\ndef run(): return x",
        "def run(): return import_module('models.own.helper').x",
        "from . import helper\ndef run(): return getattr(helper, 'x')",
        "from .relay import x\ndef run(): return x",
        "from .helper import x\ndef inner(): return x\nTABLE = {'a': inner}\ndef run(): return TABLE",
        "from .helper import x\ndef inner(): return x\ndef run(): return globals()['inner']",
        "from .helper import x\nT = {}\ndef add(f): T[0] = f\n@add\ndef inner(): return x\ndef run(): return T",
        "from .helper import Thing\ndef run(thing: 'Thing'): return thing.size()",
        "try:\n from .helper import x\nexcept ImportError:\n x = 0\ndef run(): return x",
    ],
)
def test_a_helper_is_followed_however_it_is_reached(version, main):
    helpers = ("x = 1", '"""Doc."""\nx = 1  # why', "x = 2")
    rest = "\nclass Thing:\n def size(self): return x"
    first, commented, other = (version(main=main, relay="from .helper import x", helper=own + rest) for own in helpers)
    assert first == commented != other


def test_what_is_not_reached_does_not_count_but_what_runs_on_import_does(version):
    main = "from .helper import x\nfrom . import patch\ndef run(): return x"
    first = version(main=main, helper="x = 1\ndef other(): return 1", patch="")
    assert version(main=main, helper="x = 1\ndef other(): return 2", patch="y = 1") == first
    assert version(main=main, helper="x = 1", patch="import torch\ntorch.manual_seed(1)") != first


def test_moving_a_definition_changes_nothing_and_swapping_two_does(version):
    main = "from .{} import size as low\nfrom .{} import size as high\ndef run(): return high - low"
    first = version(main=main.format("a", "b"), a="size = 1", b="size = 2")
    assert version(start=main.format("y", "x"), y="size = 1", x="size = 2") == first
    assert version(main=main.format("b", "a"), a="size = 1", b="size = 2") != first
    assert version(main="x = 1\ndef run(): return x") == version(
        main="from .a import x\ndef run(): return x", a="x = 1"
    )
    assert len({version(main=f"from {name} import sqrt\ndef run(): return sqrt") for name in ("math", "numpy")}) == 2


def test_a_data_file_that_the_code_can_open_counts(version):
    main = "def run(): return open(Path(__file__).with_name('words.txt'))"
    assert version(main=main, words_txt="good") != version(main=main, words_txt="bad")


VERSIONS = """
import json
from pipeline.config.params import Params
from pipeline.extraction import crops, people, speech, text
from pipeline.stages.launching.stamps import asked_of_stages
from pipeline.storage.workspace import Workspace
from pipeline.training.job import training_code
from types import SimpleNamespace as Recipe

families = [(speech.WORD_TIMES, "speech.wav2vec2"), (speech.FRAMES, "speech.wav2vec2")]
families += [(text.TOKEN_STATES, "text.bert"), (people.BOXES, "people.yolo"), (crops.CROPS, "image.clip")]
found = {own.name: own.code(Recipe(family=f"pipeline.encoders.{name}")).version for own, name in families}
found |= {model: training_code(model, False).version for model in ("cuci", "pcmnet")}
found |= {f"stage {name}": own.digest for name, own in asked_of_stages(Params.load(), Workspace.current()).items()}
print(json.dumps(found))
"""


def test_an_edit_outdates_just_what_it_feeds(tmp_path):
    for name in ("pipeline", "models"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, tmp_path)

    def versions():
        plain = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return json.loads(subprocess.check_output([sys.executable, "-c", VERSIONS], cwd=tmp_path, env=plain))

    def outdated_by(files, old, new):
        nonlocal before
        for path in tmp_path.glob(files):
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new) if old else path.read_text() + new)
        earlier, before = before, versions()
        return {name for name in before if before[name] != earlier[name]}

    before = versions()
    assert outdated_by("pipeline/runtime/*.py", "", "\nprint(end='')\n") == set()
    assert outdated_by("pipeline/runtime/devices.py", "GPU_BATCH_FACTOR = 8", "GPU_BATCH_FACTOR = 16") == set()
    assert outdated_by("pipeline/extraction/crops.py", "GREY = 128", "GREY = 0") == {
        "crops",
        "stage detect",
        "stage vision",
    }
    assert outdated_by("pipeline/extraction/word_times.py", "PAUSE_S = 0.1", "PAUSE_S = 0.2") == {
        "words",
        "stage audio",
    }
    assert outdated_by("models/pcmnet/model.py", "", "\nEDITED = 1\n") == {"pcmnet", "stage train@pcmnet"}


def test_differences_in_words():
    old = Provenance(
        inputs={"raw/a.csv": "1"},
        params={"model.layers": 2},
        code={"a.py": "01", "b.py": "02"},
        libraries={"torch": "2.9"},
    )
    new = Provenance(
        inputs={"raw/a.csv": "2"},
        params={"model.layers": 4},
        code={"a.py": "01", "b.py": "03"},
        libraries={"torch": "3.0", "av": "18"},
    )
    assert differences(old, old) == [] and differences(old, new) == [
        "raw/a.csv",
        "the param model.layers (2, now 4)",
        "the code in b.py",
        "the library torch (2.9, now 3.0)",
    ]
