import itertools

import pytest
from starlette.testclient import TestClient

from pipeline.review.review_state import ReviewState
from pipeline.review.server import application

KEYS = itertools.count()
TOKEN = "secret"
UNANSWERED = {"label": None, "unsure": False, "transcript": None, "span": None, "note": "", "aided": False}


class Page:
    """What the browser's scripts do."""

    def __init__(self, project, scratch, classes):
        self.state = ReviewState(project.folder, scratch, classes)
        self.http = TestClient(application(self.state, TOKEN), base_url="http://127.0.0.1:8765")

    def get(self, address, **options):
        return self.http.get(f"/{address}&token={TOKEN}", **options)

    def post(self, name, **request):
        return self.http.post(f"/api/{name}?token={TOKEN}", json=request)

    def call(self, name, **request):
        response = self.post(name, **request)
        assert response.status_code == 200, response.text
        return response.json()

    def error(self, name, **request):
        response = self.post(name, **request)
        assert 400 <= response.status_code < 500
        return response.json()["error"]

    def changes(self, labeller, role="answer"):
        if role == "answer":
            return self.call("answers", labeller=labeller)["changes"]
        return self.call("rows" if role == "flag" else "disputes", labeller=labeller)["own"]["changes"]

    def saving(self, labeller, id_, role="answer", **change):
        """The request of a page that is up to date."""
        line = self.call("scenes", ids=[id_])[id_]["line"]
        earlier = [each["key"] for each in self.changes(labeller, role) if each["id"] == id_]
        request = {"labeller": labeller, "line": line, "role": role, "change": change}
        return request | {"key": f"k{next(KEYS)}", "after": earlier[-1] if earlier else ""}

    def save(self, labeller, id_, role="answer", **change):
        self.call("save", **self.saving(labeller, id_, role, **change))

    def undo(self, labeller, role="answer"):
        last = self.changes(labeller, role)[-1]
        self.call("undo", labeller=labeller, role=role, key=f"k{next(KEYS)}", undoes=[last["key"]])
        return last["id"]

    def mine(self, labeller, id_):
        said = UNANSWERED | {"labeller": labeller, "role": "answer"}
        for each in self.changes(labeller):
            said |= each["change"] if each["id"] == id_ else {}
        return said

    def labels(self, labeller):
        changes = self.changes(labeller)
        return {each["id"]: each["change"]["label"] for each in changes if "label" in each["change"]}

    def ids(self, **selection):
        return [row["id"] for row in self.call("rows", **selection)["rows"]]

    def notices(self):
        return " ".join(self.call("status")["notices"])


@pytest.fixture
def page_of(tmp_path_factory):
    return lambda project, classes=(): Page(project, tmp_path_factory.mktemp("scratch"), classes)


@pytest.fixture
def bare(tmp_path):
    """A project that needs no encoders."""
    from tests.support import Project

    return Project(tmp_path, {})
