"""Checking a clip against its own header and the limits, without decoding it."""

from collections import defaultdict
from pathlib import Path

import av

from pipeline.media.bad_clips import MAX_CLIP_S, MAX_FRAME_SIDE_PX
from pipeline.media.decoding import Clock, may_be_joined, opened, origin_s, picture_stream, sound_stream
from pipeline.messages.errors import ClipError
from pipeline.schema.sample import ClipFormat

CUT_SHORT_S = 0.3  # a file that ends this much before its stated end is truncated
CUT_SHORT_SHARE = 0.02
UNSTATED_BYTES = 0x7FFF_0000  # from here on, a size is what a recorder writes before it knows the true one


def _check_length(duration_s: float) -> None:
    if duration_s > MAX_CLIP_S:
        raise ClipError(
            f"it lasts {duration_s:.0f} s, over the limit of {MAX_CLIP_S} s; give the line's `start` and `end`"
        )


def _check_stated_bytes(path: Path) -> None:
    """Refuses a WAV or AIFF file that is shorter than its header says, which FFmpeg lets pass."""
    with path.open("rb") as file:
        kind = file.read(4)
        size = file.read(4)
    if kind in (b"RIFF", b"FORM"):
        stated = int.from_bytes(size, "little" if kind == b"RIFF" else "big")
        held = path.stat().st_size
        if held / (1 - CUT_SHORT_SHARE) < stated < UNSTATED_BYTES:
            raise ClipError(f"it is truncated: it holds {held} of the {stated + 8} bytes that it states")


def _ticks(packet: av.Packet) -> int:
    """Returns a packet's length. The last of a short Ogg file can have a negative one, which is read as unsigned."""
    ticks = packet.duration or 0
    return 0 if packet.stream.type == "audio" and ticks >= 2**31 else ticks


def probe(path: Path, whole: bool = True) -> float:
    """Checks a file and returns its length. One that only spans are cut from may be of any length, or lack its end."""
    with opened(path) as file:
        picture = picture_stream(file)
        origin = origin_s(file)
        streams = [stream for stream in (picture, sound_stream(file)) if stream]
        if not streams or any(stream.codec_context is None for stream in streams):
            raise ClipError("it has no audio or video that can be decoded")
        if picture and max(picture.width, picture.height) > MAX_FRAME_SIDE_PX:
            size = f"{picture.width}x{picture.height}"
            raise ClipError(f"its frames are {size}, over the limit of {MAX_FRAME_SIDE_PX} pixels a side; scale it")
        lengths = [float(track.duration * track.time_base) for track in streams if track.duration and track.time_base]
        stated_s = max(lengths, default=(file.duration or 0) / av.time_base - origin)
        if whole:
            _check_length(stated_s)
            _check_stated_bytes(path)
        clocks = defaultdict[int, Clock](lambda: Clock(file))
        for packet in file.demux(streams if lengths else list(file.streams)):  # a container's length is of any track
            if whole and packet.is_corrupt and packet.stream is picture and not may_be_joined(file):
                raise ClipError("it is truncated or damaged: a frame is incomplete")
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                clocks[packet.stream.index](float(stamp * packet.time_base), float(_ticks(packet) * packet.time_base))
        end_s = max(clocks[stream.index].end_s for stream in streams)
        held_s = max(clock.end_s for clock in clocks.values())
        exact = whole and file.format.name not in ("mp3", "aac")  # their length is only estimated, from the bit rate
        if end_s <= 0 or (exact and held_s < stated_s - max(CUT_SHORT_S, CUT_SHORT_SHARE * stated_s)):
            raise ClipError(f"it is truncated: it holds {end_s:.1f} s of the {stated_s:.1f} s that it states")
        if whole:
            _check_length(end_s)
        return end_s


# How a clip is stored. It says nothing of what happens in the clip, and can still give the label away.


def read_format(path: Path, whole: bool = True) -> tuple[ClipFormat, float]:
    """Returns a usable clip's format, with None for the fields of a track that it lacks, and its seconds."""
    seconds = probe(path, whole)
    with opened(path) as file:
        family = file.format.name.split(",")
        ending = path.suffix.lower().removeprefix(".")
        track = sound_stream(file)
        sound = track.codec_context if track else None
        picture = picture_stream(file)
        rate = picture.guessed_rate if picture else None  # the average would differ between clips cut from one source
        found = ClipFormat(
            container=ending if ending in family else family[0],
            audio_codec=sound.codec.canonical_name if sound else None,
            sample_rate=sound.sample_rate if sound else None,
            channels=sound.layout.nb_channels if sound else None,
            video_codec=picture.codec_context.codec.canonical_name if picture else None,
            frame_size=f"{picture.width}x{picture.height}" if picture else None,
            frame_rate=round(float(rate), 2) if rate else None,
        )
    return found, round(seconds, 1)  # finer digits tell only how the codec pads its last packet
