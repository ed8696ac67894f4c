"""What earlier releases stored, an archive for each. They are never written again.

| Archive | Holds |
|---|---|
| `release_0_1` | Its `params.yaml`, and rivals that it trained on `tests/format_1` |
| `release_44fe55a` | A whole project, with its clips and tiny encoders |
| `rivals_44fe55a` | Rivals that were trained on that project |
| `release_0_2`, `release_0_3` | Features, runs, reports and a pack, from that project's clips and encoders |
| `release_419847a` | A whole project with a pack and labels, one on prosody features in `prosody/`, and the manual |

An `answer.json` is what `deadpan predict raw/other/o0.mp4 --text Sure. --json` printed, and `label_answers.json` is
what the review page's server said of the labels.
"""

import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

_SHARED = TemporaryDirectory(prefix="deadpan-releases-")


def unpack(name, parent):
    """Returns a fresh copy of a release's sample, as the folder `parent/name`."""
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(parent, filter="data")
    return Path(parent) / name


@cache
def stored(name):
    """Returns a copy that all tests share, and so must only read."""
    return unpack(name, _SHARED.name)
