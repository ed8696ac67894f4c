import json

import pytest

from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.description import DESCRIPTION, Description, write_description
from pipeline.datasets.read_options import Reading


@pytest.fixture
def read(tmp_path):
    """Writes files, or one CSV, and reads their folder. A list or a dictionary is written as JSON.

    It also asserts that the description which `check --save` would write gives the same samples with no option.
    """

    def read(written, task="sarcasm", **reading):
        for name, content in written.items() if isinstance(written, dict) else [("s.csv", written)]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, list | dict) else content
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        corpus, format_ = read_dataset(tmp_path, task=task, reading=Reading(**reading))
        if not (tmp_path / DESCRIPTION).exists():
            write_description(tmp_path, Description(task=task, format=format_, **corpus.reading.stated()))
            try:
                assert read_dataset(tmp_path, task=task)[0].samples == corpus.samples
            finally:
                (tmp_path / DESCRIPTION).unlink()
        return corpus

    return read
