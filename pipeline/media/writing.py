"""Writing a clip: for the explain page, whose browser cannot play every container, and for the demo."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from pipeline.media.decoding import SAMPLE_RATE

_WEBM = "libvpx", {"deadline": "realtime", "cpu-used": "8", "crf": "20", "b": "1M", "g": "24"}, "libopus"
_MP4 = "libx264", {"crf": "28", "x264-params": "cpu-independent=1"}, "aac"  # with AVX-512, the bytes vary otherwise
CLOCK = Fraction(1, 24_000)


def write_clip(path: Path, frames: Iterable[tuple[float, np.ndarray]], wave: np.ndarray, start_s: float = 0.0) -> None:
    """Writes `frames` of (seconds, RGB), and a mono `wave` at 16 kHz from `start_s` on. Either may be empty."""
    video_codec, options, audio_codec = _WEBM if path.suffix == ".webm" else _MP4
    frames = iter(frames)
    first = next(frames, None)
    with av.open(str(path), "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as file:
        video: Any = file.add_stream(video_codec, rate=24, options=options) if first else None
        audio: Any = file.add_stream(audio_codec, rate=SAMPLE_RATE, layout="mono") if len(wave) else None
        if first:
            video.height, video.width = (max(2, side - side % 2) for side in first[1].shape[:2])
            video.pix_fmt = "yuv420p"
            video.codec_context.time_base = CLOCK
            if path.suffix == ".webm":
                video.codec_context.thread_count = (
                    1  # libvpx's threads wait by spinning, which costs more than they gain
                )
        if audio:
            audio.bit_rate = 40_000
            sound = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "flt", "mono")
            sound.sample_rate = SAMPLE_RATE
            sound.time_base = Fraction(1, SAMPLE_RATE)
            sound.pts = round(start_s * SAMPLE_RATE)
            file.mux([*audio.encode(sound), *audio.encode()])
        if first:
            for time_s, image in chain([first], frames):
                frame = av.VideoFrame.from_ndarray(image, "rgb24")
                frame.pts = round(time_s / CLOCK)
                frame.time_base = CLOCK
                file.mux(video.encode(frame))
            file.mux(video.encode())
