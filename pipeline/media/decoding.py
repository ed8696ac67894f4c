"""Decoding clips. Every time is in seconds from the start of the file, for sound and picture alike."""

import errno
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from pipeline.media.clip_limits import MAX_CLIP_S, MAX_FRAME_SIDE_PX
from pipeline.runtime.errors import ClipError, DeadpanError

SAMPLE_RATE = 16_000
GAP_S = 0.03  # a longer jump in the sound's timestamps is filled with silence
CUT_SHORT_S = 0.3  # a file that ends this much before its stated end is truncated
# What FFmpeg can say of a file's content, besides its own codes. Any other error number is about the machine.
CONTENT_ERRORS = (errno.EINVAL, errno.EPERM, errno.EIO, errno.EDOM, errno.ERANGE, errno.ENOSYS)


@dataclass(frozen=True)
class Sound:
    wave: np.ndarray  # mono; empty if the clip has no audio track
    start_s: float
    clip_s: float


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
        raise ClipError(f"it cannot be decoded ({error.strerror}); it may be truncated or not a media file") from error


def picture_stream(file: InputContainer) -> av.VideoStream | None:
    cover_art = av.stream.Disposition.attached_pic
    return next((stream for stream in file.streams.video if not stream.disposition & cover_art), None)


def _origin_s(file: InputContainer) -> float:
    return (file.start_time or 0) / av.time_base


def _check_limits(duration_s: float, picture: av.VideoStream | None) -> None:
    if duration_s > MAX_CLIP_S:
        raise ClipError(f"it lasts {duration_s:.0f} s, over the limit of {MAX_CLIP_S} s; cut it to the scene")
    if picture and max(picture.width, picture.height) > MAX_FRAME_SIDE_PX:
        size = f"{picture.width}x{picture.height}"
        raise ClipError(f"its frames are {size}, over the limit of {MAX_FRAME_SIDE_PX} pixels a side; scale it down")


def _ticks(packet: av.Packet) -> int:
    """A packet's length. The last one of a short Ogg file can have a negative length, which is read as unsigned."""
    ticks = packet.duration or 0
    return 0 if packet.stream.type == "audio" and ticks >= 2**31 else ticks


def probe(path: Path) -> float:
    """Check a clip against its own header and the limits, without decoding it. Returns its length."""
    with opened(path) as file:
        picture = picture_stream(file)
        streams = [stream for stream in (picture, *file.streams.audio[:1]) if stream]
        if not streams or any(stream.codec_context is None for stream in streams):
            raise ClipError("it has no audio or video that can be decoded")
        lengths = [
            float(stream.duration * stream.time_base) for stream in streams if stream.duration and stream.time_base
        ]
        stated_s = max(lengths, default=(file.duration or 0) / av.time_base - _origin_s(file))
        _check_limits(stated_s, picture)
        end_s = 0.0
        for packet in file.demux(streams):
            if packet.is_corrupt and packet.stream.type == "video":
                raise ClipError("it is truncated or damaged: a frame is incomplete")
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end_s = max(end_s, float((stamp + _ticks(packet)) * packet.time_base) - _origin_s(file))
        _check_limits(end_s, picture)
        guessed = file.format.name in ("mp3", "aac")  # their length is only estimated, from the bit rate
        if end_s <= 0 or (not guessed and end_s < stated_s - max(CUT_SHORT_S, 0.02 * stated_s)):
            raise ClipError(f"it is truncated: it holds {end_s:.1f} s of the {stated_s:.1f} s that it states")
        return end_s


def read_sound(path: Path) -> Sound:
    clip_s = probe(path)
    with opened(path) as file:
        pieces, start_s, end_s = [np.zeros(0, np.float32)], 0.0, None
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        for frame in file.decode(audio=0) if file.streams.audio else ():
            time_s = (end_s or 0.0) if frame.time is None else frame.time - _origin_s(file)
            if end_s is None:
                start_s = end_s = max(time_s, 0.0)
            if GAP_S < time_s - end_s < clip_s:
                pieces.append(np.zeros(round((time_s - end_s) * SAMPLE_RATE), np.float32))
                end_s = time_s
            end_s += frame.samples / frame.sample_rate
            try:
                pieces += [piece.to_ndarray()[0] for piece in resampler.resample(frame)]
            except ValueError as error:
                raise ClipError("its audio changes format midway; encode it again") from error
        pieces += [piece.to_ndarray()[0] for piece in resampler.resample(None)]
    return Sound(np.nan_to_num(np.concatenate(pieces), posinf=0, neginf=0), start_s, clip_s)


def sample_frames(path: Path, fps: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """The first frame at or after each multiple of 1/fps, with its time. Nothing for a file without a picture."""
    with opened(path) as file:
        if not (picture := picture_stream(file)):
            return
        picture.thread_type = "SLICE"  # frame threading would hide decoding errors
        due = 0
        for number, frame in enumerate(file.decode(picture)):
            time_s = number / float(picture.guessed_rate or 25) if frame.time is None else frame.time - _origin_s(file)
            tick = math.floor(max(time_s, 0) * fps + 1e-6)
            if tick >= due:
                due = tick + 1
                yield max(time_s, 0.0), frame


def to_rgb(frame: av.VideoFrame) -> np.ndarray:
    """Height x width x 3, turned upright if the camera was not."""
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
