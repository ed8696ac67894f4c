import json

import pytest

from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.read_options import Reading


@pytest.fixture
def read(tmp_path):
    """Writes files, or one CSV, and reads their folder. A list or a dictionary is written as JSON."""

    def read(written, task="sarcasm", **reading):
        for name, content in written.items() if isinstance(written, dict) else [("s.csv", written)]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, list | dict) else content
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_dataset(tmp_path, task=task, reading=Reading(**reading))[0]

    return read
