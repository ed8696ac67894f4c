"""Storing labellers' events so that nothing that git or DVC does to the working tree can lose one.

Each event is stored twice. The *kept* copy is inside `.git`, which no checkout, stash, reset or clean touches. The
*shared* copy is in `labels/`, and travels through git. Reading takes the events of both, and gives each side what it
lacks. A shared file is never changed once git has a copy of it, so branches cannot conflict over it.
"""

import fcntl
import os
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.datasets.problems import first_few
from pipeline.review.events import Event, plain_name
from pipeline.review.project_files import Stamp, file_stamp, git, kept_folder
from pipeline.storage.files import write_bytes

RESTORED = ".restored-"  # in the name of a shared file that holds events which had gone from the working tree
ByKey = dict[tuple[str, str], Event]  # by labeller and key


@lru_cache(maxsize=200_000)
def _parsed(line: bytes) -> Event | None:
    try:
        return Event.model_validate_json(line)
    except ValidationError:
        return None


@lru_cache(maxsize=1024)
def _read(path: Path, _stamp: Stamp) -> tuple[list[Event], list[str]]:
    """Returns a file's events, and the numbers of its lines that cannot be read."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            lines = file.read().removeprefix(b"\xef\xbb\xbf").splitlines()
    except FileNotFoundError:  # git has just removed it
        return [], []
    parsed = {str(number): _parsed(line) for number, line in enumerate(lines, 1) if line.strip()}
    return list(filter(None, parsed.values())), [number for number, event in parsed.items() if not event]


def _as_lines(events: Iterable[Event]) -> bytes:
    return "".join(event.model_dump_json(exclude_unset=True) + "\n" for event in events).encode()


@lru_cache(maxsize=64)
def _signed(path: Path, stamp: Stamp, labeller: str) -> list[Event]:
    """Returns a file's events, with this labeller in those that name none."""
    events = (event.model_copy(update={"labeller": event.labeller or labeller}) for event in _read(path, stamp)[0])
    return list(filter(None, map(_parsed, _as_lines(events).splitlines())))  # the same objects as their kept copies


def _append(path: Path, events: Iterable[Event], mode: str) -> None:
    """Adds the events to a file. They are on disk when this returns."""
    lines = _as_lines(events)
    with path.open(mode) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a write that was cut off
            lines = b"\n" + lines
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())


def _by_labeller(events: Iterable[Event]) -> dict[str, list[Event]]:
    grouped = defaultdict(list)
    for event in events:
        grouped[event.labeller].append(event)
    return grouped


def _file_stem(labeller: str) -> str:
    """A name from someone else's file may hold any character."""
    return re.sub(r"^\.|[/\\\0]", "_", labeller)[:40]


def _author(path: Path, events: Sequence[Event], known: ByKey) -> str:
    """Returns the labeller of events that name none: the file's name, unless it is a copy of someone's file."""

    def agrees(labeller: str, event: Event) -> bool:
        other = known.get((labeller, event.key), event)
        return (other.id, other.change) == (event.id, event.change)

    first = events[0]
    for (labeller, key), other in known.items():
        is_a_copy = key == first.key and other.time == first.time
        if is_a_copy and (labeller == path.stem or all(agrees(labeller, event) for event in events)):
            return labeller
    return plain_name(re.sub(r"\s*\(.*\)$", "", path.stem) or path.stem)


def _add(events: Iterable[Event], known: ByKey) -> None:
    """Of two versions of one event, the first counts, unless only the second has marks."""
    for event in events:
        if not known.setdefault((event.labeller, event.key), event).marks and event.marks:
            known[event.labeller, event.key] = event


class Journal:
    """All labellers' events for one task on one dataset. `folder` is `labels/DATASET/TASK` in the project `home`."""

    def __init__(self, home: Path, folder: Path) -> None:
        self.home = home
        self.folder = folder
        self.problems: list[str] = []
        self.lock = threading.RLock()  # hold it to check the events and append to them in one step
        self._kept: Path | None = None
        self._open_files: dict[str, Path] = {}  # by labeller: the shared file that this process appends to
        self._stamps: dict[Path, Stamp] | None = None
        self._events: list[Event] = []

    def _stamps_now(self) -> dict[Path, Stamp]:
        if self._kept is None and (kept := kept_folder(self.home)):  # a project may be put under git at any time
            self._kept = kept / self.folder.relative_to(self.home)
            self._stamps = None
        paths = (path for folder in (self.folder, self._kept) if folder for path in folder.glob("[!.]*.jsonl"))
        return {path: file_stamp(path) for path in sorted(paths, key=lambda path: (len(path.name), path))}

    def events(self) -> list[Event]:
        """Returns all events, the oldest first. It is the same list for as long as no file changes."""
        with self.lock:
            stamps = self._stamps_now()
            if stamps != self._stamps:
                self._load(stamps)
                self._stamps = stamps
            return self._events

    def _load(self, stamps: dict[Path, Stamp]) -> None:
        kept: ByKey = {}
        for path in (path for path in stamps if path.parent == self._kept):
            kept |= {(event.labeller, event.key): event for event in _read(path, stamps[path])[0]}
        shared: ByKey = {}
        by_file = {}
        problems = []
        for path in (path for path in stamps if path.parent == self.folder):
            events, damaged = _read(path, stamps[path])
            if unsigned := [event for event in events if not event.labeller]:
                events = _signed(path, stamps[path], _author(path, unsigned, kept | shared))
            _add(events, shared)
            by_file[path] = {(event.labeller, event.key) for event in events}
            if damaged:
                where = f"{path.relative_to(self.home)}: line {first_few(damaged)}"
                problems.append(f"{where} cannot be read, and is skipped. Correct or delete it.")
        every = dict(shared)
        _add(kept.values(), every)
        self._events = sorted(every.values(), key=lambda event: event.time)
        try:
            if self._kept:
                self._keep(
                    [event for key, event in every.items() if kept.get(key) is not event and kept.get(key) != event]
                )
                self._restore([event for key, event in every.items() if shared.get(key) is not event])
                self._drop_needless_restorations(by_file)
        except OSError as error:
            problems.append(f"the labels have no second copy: {error}. Check the disk and its permissions.")
        self.problems = problems

    def _keep(self, events: Iterable[Event]) -> None:
        if self._kept:
            for labeller, own in _by_labeller(events).items():
                self._kept.mkdir(parents=True, exist_ok=True)
                _append(self._kept / f"{_file_stem(labeller)}.jsonl", own, "a+b")

    def _restore(self, missing: list[Event]) -> None:
        """Writes events back into the working tree, under names that cannot stand in the way of a checkout."""
        if not missing:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        names = git(self.folder, "ls-files", "--deleted", "-z", "--", "*.jsonl").split(b"\0")[:-1]
        # A committed file comes back as it was, or git would take the new file for its renaming, which can conflict.
        deleted = {name: git(self.folder, "cat-file", "blob", f":./{name}") for name in map(os.fsdecode, names)}
        for name, content in filter(all, deleted.items()):
            write_bytes(self.folder / name, content)
        if not any(deleted.values()):  # otherwise the next reading finds what is still missing
            for labeller, own in _by_labeller(missing).items():
                name = f"{_file_stem(labeller)}{RESTORED}{secrets.token_hex(4)}.jsonl"
                write_bytes(self.folder / name, _as_lines(own))

    def _drop_needless_restorations(self, by_file: dict[Path, set[tuple[str, str]]]) -> None:
        """Removes a restored file that was never committed, once the files that it stood in for are back."""
        restored = [path for path in by_file if RESTORED in path.name]
        elsewhere = set().union(*(keys for path, keys in by_file.items() if restored and path not in restored))
        for path in restored:
            if by_file[path] and by_file[path] <= elsewhere and not git(self.folder, "ls-files", "--", path.name):
                path.unlink(missing_ok=True)

    def _git_has_copy(self, path: Path) -> bool:
        """Whether the file, as it is now, was ever staged, committed or stashed."""
        if not self._kept:
            return False
        blob = git(self.home, "hash-object", "--", str(path)).decode().strip()
        return not blob or bool(git(self.home, "cat-file", "-t", blob))

    def _share(self, labeller: str, events: list[Event]) -> None:
        path = self._open_files.get(labeller)
        if path and not self._git_has_copy(path):
            try:
                return _append(path, events, "r+b")
            except FileNotFoundError:  # its name stays unused, since git may bring it back
                pass
        path = self.folder / f"{_file_stem(labeller)}.{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(4)}.jsonl"
        self.folder.mkdir(parents=True, exist_ok=True)
        _append(path, events, "x+b")
        self._open_files[labeller] = path
        return None

    def new_event(self, **fields: Any) -> Event:
        """Makes an event that is later than all stored ones, even if this machine's clock is behind."""
        earliest = [event.time + timedelta(microseconds=1) for event in self._events[-1:]]
        return Event(format_version=1, time=max([datetime.now(UTC), *earliest]), **fields)

    def append(self, events: Sequence[Event]) -> None:
        """Stores the events. They are on disk when this returns."""
        with self.lock:
            self.events()  # which finds the kept folder, and lets the files that came from elsewhere be kept first
            self._keep(events)
            for labeller, own in _by_labeller(events).items():
                self._share(labeller, own)
