"""Slow work for the models. Jobs run one at a time, say which step they are at, and can be cancelled."""

import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict

from pipeline.messages.errors import DeadpanError

JOBS_KEPT = 20
MOST_WAITING = 10
Work = Callable[[Callable[[str], None]], str]  # gets a function to call before each step, and returns a page


class CancelledError(BaseException):
    """Ends a job before its next step. It is no `Exception`, so that no step takes it for its own failure."""


class Progress(TypedDict):
    state: str
    ahead: int  # how many jobs must finish first
    step: str
    error: str


@dataclass(eq=False)
class Job:
    work: Work
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    is_wanted: bool = True
    step: str = ""
    error: str = ""
    page: str = ""

    @property
    def is_pending(self) -> bool:
        return self.state == "running" or (self.state == "waiting" and self.is_wanted)

    def _begin(self, step: str) -> None:
        if not self.is_wanted:
            raise CancelledError
        self.step = step

    def run(self) -> None:
        self.state = "running"
        try:
            self._begin("Loading the models")
            self.page = self.work(self._begin)
            self.state = "done"
        except CancelledError:
            self.state = "cancelled"
        except DeadpanError as error:
            self.error = str(error)
            self.state = "failed"
        except Exception as error:
            logging.getLogger("uvicorn.error").exception("A job failed")
            self.error = f"the models failed ({type(error).__name__}). The terminal of `deadpan review` says why."
            self.state = "failed"


class Jobs:
    """The latest jobs, by the keys that the page gave them."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._worker = threading.Thread(target=self._work, daemon=True)  # Ctrl+C does not wait for a step to end

    def _work(self) -> None:
        while True:
            self._waiting.get().run()

    def submit(self, key: str, work: Work) -> None:
        """Queues the work, unless a job has this key already."""
        with self._lock:
            if key in self._jobs:
                return
            if sum(job.is_pending for job in self._jobs.values()) >= MOST_WAITING:
                raise DeadpanError(f"{MOST_WAITING} questions are waiting for the models. Ask again in a minute.")
            for old in [old for old, job in self._jobs.items() if not job.is_pending][:-JOBS_KEPT]:
                del self._jobs[old]
            self._jobs[key] = Job(work)
            self._waiting.put(self._jobs[key])
            if not self._worker.is_alive():
                self._worker.start()

    def find(self, key: str) -> Job:
        if job := self._jobs.get(key):
            return job
        raise DeadpanError("the server no longer has this answer. Ask again.")

    def progress(self, key: str) -> Progress:
        with self._lock:
            job = self.find(key)
            jobs = list(self._jobs.values())
        ahead = sum(other.is_pending for other in jobs[: jobs.index(job)])
        return {"state": job.state, "ahead": ahead, "step": job.step, "error": job.error}

    def cancel(self, key: str) -> None:
        """Stops a job before its next step. A key that has not arrived yet is refused when it does."""
        with self._lock:
            self._jobs.setdefault(key, Job(lambda _: "", "cancelled")).is_wanted = False
