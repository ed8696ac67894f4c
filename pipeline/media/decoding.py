"""Opening a clip, and decoding the tracks that a player would choose. Times are seconds from the start of the file."""

import errno
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.storage.characters import LFS_POINTER, is_lfs_pointer

# Leaving out the frames that no other frame is built from, where a sampler would not look at them.

NEIGHBOURS = 32  # packets; twice the most that H.264 reorders

Interval = Callable[[float], int]  # a timestamp -> which of the sampler's intervals it lies in


class Skipper:
    """Keeps the first and the last frame of each interval. The decoder itself keeps those that others need.

    Only for H.264: HEVC marks frames as unreferenced that its higher temporal layers do refer to.
    """

    def __init__(self, stream: Any, interval: Interval) -> None:
        self._codec = stream.codec_context
        self._interval = interval
        self._stamps: deque[float] = deque(maxlen=NEIGHBOURS)

    def before_decoding(self, packet: Any, shown_s: float | None) -> None:
        """Tells the decoder whether it may skip this packet. `shown_s` is the time of the latest frame to come out."""
        between = False
        if packet.pts is not None and not packet.is_discard:
            stamp = float(packet.pts * packet.time_base)
            if shown_s is not None:
                interval = self._interval(stamp)
                others = [other for other in self._stamps if other >= shown_s and self._interval(other) == interval]
                between = min(others, default=stamp) < stamp < max(others, default=stamp)
            self._stamps.append(stamp)
        self._codec.skip_frame = "NONREF" if between else "DEFAULT"


SAMPLE_RATE = 16_000
# What FFmpeg can say of a file's content, besides its own codes. Any other error number is about the machine.
CONTENT_ERRORS = (errno.EINVAL, errno.EPERM, errno.EIO, errno.EDOM, errno.ERANGE, errno.ENOSYS)
LEAD_S = 0.2  # decoded before a span, for the sound's decoder and resampler to settle
SEEK_BACK_S = (2 * LEAD_S, 5, 60, math.inf)  # some containers land after the time that is asked for
RESTART_S = 1  # a step back in time that is longer than this is no reordering of frames
SKIPPED_PACKETS = 3  # of sound that does not decode, like a tag between two joined files
SKIPPED_SHARE = 0.02

Span = Sequence[float]  # start, end
Timed = Iterator[tuple[float | None, Any]]  # frames, with their times where the file has any


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    try:
        # With only the file protocol, a playlist that poses as a clip cannot reach the network.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace") as file:
            yield file
    except av.FFmpegError as error:
        if error.errno in (errno.ENOENT, errno.EACCES):
            raise DeadpanError(f"{path} cannot be opened: {error.strerror}. Restore it, or run `dvc repro`.") from error
        if error.errno in errno.errorcode and error.errno not in CONTENT_ERRORS:
            raise DeadpanError(
                f"{path} could not be read just now: {error.strerror}. Free memory, or lower runtime.workers, and run "
                "again. If it is always this file, encode it anew."
            ) from error
        if is_lfs_pointer(path):
            raise ClipError(LFS_POINTER) from error
        raise ClipError(f"it cannot be decoded ({error.strerror}); it may be truncated or not a media file") from error


def is_default(stream: Any) -> bool:
    return bool(stream.disposition & av.stream.Disposition.default)


def picture_stream(file: InputContainer) -> av.VideoStream | None:
    """Returns the video stream that is marked default, or else the largest."""
    moving = [stream for stream in file.streams.video if not stream.disposition & av.stream.Disposition.attached_pic]
    return max(moving, key=lambda s: (is_default(s), s.width * s.height if s.codec_context else 0), default=None)


def sound_stream(file: InputContainer) -> av.AudioStream | None:
    """Returns the audio stream that is marked default, or else that with the most channels."""
    return max(file.streams.audio, key=lambda s: (is_default(s), s.channels if s.codec_context else 0), default=None)


def origin_s(file: InputContainer) -> float:
    return (file.start_time or 0) / av.time_base


def may_be_joined(file: InputContainer) -> bool:
    """Says whether the file is a broadcast stream, of which several can be put end to end."""
    return file.format.name in ("mpegts", "mpeg")


class Clock:
    """One stream's times. Where recordings were joined and their timestamps start again, it runs on."""

    def __init__(self, file: InputContainer) -> None:
        self._shift_s = -origin_s(file)
        self.end_s = 0.0
        self._may_restart = may_be_joined(file)

    def __call__(self, stamp_s: float, length_s: float) -> float:
        if self._may_restart and self.end_s and stamp_s + self._shift_s < self.end_s - RESTART_S:
            self._shift_s = self.end_s - stamp_s
        self.end_s = max(self.end_s, stamp_s + self._shift_s + length_s)
        return stamp_s + self._shift_s


def _skipper(file: InputContainer, stream: Any, intervals: Callable[[Any], Interval] | None) -> Skipper | None:
    if not intervals or stream.codec_context.name != "h264" or may_be_joined(file):
        return None
    interval = intervals(stream)
    shift_s = -origin_s(file)
    return Skipper(stream, lambda stamp_s: interval(stamp_s + shift_s))


def _frames(file: InputContainer, stream: Any, skipper: Skipper | None) -> Timed:
    clock = Clock(file)
    packets = 0
    failures = []
    last: Any = None
    for packet in file.demux(stream):
        packets += 1
        if not packet.size and packet.pts is not None:  # Theora's way to show a frame again
            if last is not None and stream.type == "video":
                yield clock(float(packet.pts * packet.time_base), 0), last
            continue
        if skipper:
            skipper.before_decoding(packet, None if last is None else last.time)
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if stream.type == "video" and last is not None:  # before the first key frame it is no damage
                raise
            failures.append(error)
            continue
        for last in frames:
            yield None if last.time is None else clock(last.time, float((last.duration or 0) * last.time_base)), last
    too_many = stream.type == "audio" and len(failures) > max(SKIPPED_PACKETS, SKIPPED_SHARE * packets)
    if failures and (last is None or too_many):
        raise failures[0]


@contextmanager
def decoded(
    path: Path,
    choose: Callable[[InputContainer], Any],
    start_s: float,
    intervals: Callable[[Any], Interval] | None = None,
) -> Iterator[tuple[Any, Timed]]:
    """Yields the chosen stream, and its frames from some time before `start_s` on.

    `intervals` says for the stream which interval a time lies in. Frames inside one may then be left out.
    """
    for back_s in SEEK_BACK_S:
        with opened(path) as file:
            if not (stream := choose(file)):
                yield None, iter(())
                return
            stream.thread_type = "SLICE"  # frame threading would hide decoding errors
            frames = _frames(file, stream, _skipper(file, stream, intervals))
            first = None
            if start_s <= back_s:
                yield stream, frames
                return
            with suppress(av.PermissionError, av.InvalidDataError, av.EOFError):  # its ways to refuse a seek
                file.seek(round((start_s - back_s + origin_s(file)) * av.time_base))
                first = next(frames, None)
            if first and first[0] is not None and first[0] <= start_s - LEAD_S:
                yield stream, chain([first], frames)
                return
