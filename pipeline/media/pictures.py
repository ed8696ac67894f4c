"""Frames of a clip, or of a span of it, as a player shows them. Times count from the start of the span."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from pipeline.media.decoding import Interval, Span, Timed, decoded, picture_stream
from pipeline.messages.errors import ClipError

# Frames whose colours are coded by a matrix that FFmpeg's scaler refuses. The numbers are those of ITU-T H.273.

SCALER_HAS = (0, 1, 2, 4, 5, 6, 7, 9)
YCGCO = 8
# Constant luminance differs from BT.2020's usual matrix only in saturated colours, and players show it by that one.
NEAREST = {3: Colorspace.ITU601, 10: Colorspace.BT2020, 12: Colorspace.BT2020, 13: Colorspace.BT2020}
NAMES = {11: "SMPTE ST 2085", 14: "ICtCp", 15: "IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}


def _from_ycgco(frame: av.VideoFrame, width: int, dtype: type[np.unsignedinteger]) -> np.ndarray:
    unchanged = frame.reformat(
        width, format="yuv444p", src_colorspace=Colorspace.ITU709, dst_colorspace=Colorspace.ITU709
    )
    planes = unchanged.to_ndarray().astype(np.float32)
    black, scale = (0, 255) if frame.color_range == ColorRange.JPEG else (16, 219)
    luma = planes[0] - black
    green = planes[1] - 128
    orange = planes[2] - 128
    rgb = np.stack([luma - green + orange, luma + green, luma - green - orange], -1) / scale
    return (rgb.clip(0, 1) * np.iinfo(dtype).max).round().astype(dtype)


def rgb_pixels(frame: av.VideoFrame, width: int, deep: bool) -> np.ndarray:
    """Converts a frame to height x width x 3, with 16 bits a channel if `deep`, else 8."""
    pixel_format = "rgb48le" if deep else "rgb24"
    matrix = frame.colorspace
    try:
        if matrix in SCALER_HAS:
            return frame.to_ndarray(format=pixel_format, width=width)
        if matrix in NEAREST:
            return frame.to_ndarray(format=pixel_format, width=width, src_colorspace=NEAREST[matrix])
        if matrix == YCGCO:
            return _from_ycgco(frame, width, np.uint16 if deep else np.uint8)
        cause = f"they are coded as {NAMES.get(matrix, f'matrix {matrix}')}"
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        cause = str(error.strerror)
    raise ClipError(f"its colours cannot be converted to RGB ({cause}); encode it anew in BT.709")


# High dynamic range video (ITU-R BT.2100) as the ordinary pictures that the encoders were trained on.

WHITE_NITS = 203  # the reference white of ITU-R BT.2408
GAMMA = 2.4
STEEPEST = 10  # near black the curve is a line, or it would blow up rounding errors
BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """Returns the light that an HLG signal gives on a display of 1,000 nits."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene**1.2


TRANSFERS = {16: _pq_nits, 18: _hlg_nits}  # by FFmpeg's number


@cache
def _light(transfer: int) -> np.ndarray:
    return (TRANSFERS[transfer](np.linspace(0, 1, 1 << 16)) / WHITE_NITS).astype(np.float32)


def to_standard_range(image: np.ndarray, transfer: int) -> np.ndarray:
    """Converts HDR from 16 bits a channel to 8. What is brighter than white is dimmed to it, and keeps its hue."""
    light = (_light(transfer)[image] @ BT2020_TO_BT709.T.astype(np.float32)).clip(0)
    light /= np.maximum(light.max(-1, keepdims=True), 1)
    return (255 * np.minimum(light ** (1 / GAMMA), STEEPEST * light)).round().astype(np.uint8)


COARSEST_TICK_S = 0.001  # Matroska rounds its timestamps to this
HELD_S = 60  # a longer jump in the timestamps is a fault of the file
MOST_STRETCH = 4  # a pixel that is stated to be wider or taller than this is taken as square


@dataclass(frozen=True)
class Picture:
    """Not yet converted, since most are never looked at."""

    frame: av.VideoFrame
    pixel_width: float  # over a pixel's height


def sample_frames(
    path: Path, fps: float, span: Span | None = None, skip: bool = False
) -> Iterator[tuple[float, Picture]]:
    """Yields the first frame at or after each multiple of 1/fps, with its time. A file may have none.

    A frame that stays on the screen for long, as in a screen recording, is taken again at each multiple that it covers.
    `skip` gives the same frames sooner, and does not notice damage to those that it leaves out.
    """
    start_s, end_s = span or (0.0, math.inf)

    def since_start(time_s: float) -> float:
        return min(max(time_s, 0) - start_s, end_s - start_s)

    def slack(stream: av.VideoStream) -> float:
        return min(float(stream.time_base or 0), COARSEST_TICK_S) * (1 if span else 0.5)

    def ticks(stream: av.VideoStream) -> Interval:
        slack_s = slack(stream)
        return lambda time_s: math.floor((since_start(time_s) + slack_s) * fps + 1e-6)

    with decoded(path, picture_stream, start_s, ticks if skip else None) as (stream, frames):
        if not stream:
            return
        usual_s = 1 / float(stream.guessed_rate or 25)
        shape = float(stream.sample_aspect_ratio or 1)
        shape = shape if 1 / MOST_STRETCH <= shape <= MOST_STRETCH else 1
        slack_s = slack(stream)
        tick_of = ticks(stream)
        due = 0
        shown = None
        shown_s = 0.0
        stated_s = float((stream.duration or 0) * (stream.time_base or 0))  # the last frame stays until then
        until_the_end: Timed = chain(frames, [(stated_s, None)])
        for number, (stamp, frame) in enumerate(until_the_end):
            time_s = number * usual_s if stamp is None else stamp
            elapsed_s = since_start(time_s)
            tick = tick_of(time_s)
            ended = time_s + slack_s >= end_s or frame is None
            if shown and time_s - shown_s > 2 * usual_s:
                held = range(due, math.ceil(elapsed_s * fps - 1e-6) if ended else tick)
                yield from ((step / fps, shown) for step in held if step / fps < HELD_S + max(shown_s - start_s, 0))
            if ended:
                return
            shown = Picture(frame, shape)
            shown_s = time_s
            if tick >= due:
                due = tick + 1
                yield max(elapsed_s, 0.0), shown


def _oriented(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Turns an image by its display matrix, which takes a stored (x, y) to (ax + cy, bx + dy)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image = image.swapaxes(0, 1)
        a = c
        d = b
    return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def to_rgb(picture: Picture) -> np.ndarray:
    """Returns height x width x 3, with square pixels, turned and mirrored as the file asks."""
    frame = picture.frame
    width = max(1, round(frame.width * picture.pixel_width))
    is_hdr = frame.color_trc in TRANSFERS
    image = rgb_pixels(frame, width, deep=is_hdr)
    if is_hdr:
        image = to_standard_range(image, frame.color_trc)
    return np.ascontiguousarray(_oriented(image, frame))
