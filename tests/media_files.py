"""Media files as cameras, rips and editors write them."""

from fractions import Fraction

import av
import numpy as np

from pipeline.media.pictures import sample_frames, to_rgb


def beep(seconds, at_s, rate=16_000, length_s=0.5):
    times = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * 440 * times) * ((at_s <= times) & (times < at_s + length_s))).astype(np.float32)


def beep_s(sound):
    return sound.start_s + (np.abs(sound.wave) > 0.15).argmax() / 16_000


def red_corner(number):
    """A red square at the top left. The grey level at the bottom right is 8 times the frame's number, modulo 30."""
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16, 0], image[32:, 48:] = 255, 8 * (number % 30)
    return image


def first_image(path):
    return to_rgb(next(sample_frames(path, 1))[1])


def write_media(path, waves=(), frames=(), fps=10, codecs=("libx264", "aac"), rate=16_000, adjust=None, subtitles=()):
    """`frames` are numbers. A wave is channels x samples. `adjust(file)` changes the streams at the start."""
    sources = [av.open(str(own)) for own in subtitles]
    with av.open(str(path), "w") as file:
        packets = []
        if frames:
            video = file.add_stream(codecs[0], rate=fps, options={"g": "25"})
            video.height, video.width, video.pix_fmt = 48, 64, "yuv420p"
        waves = [np.atleast_2d(wave) for wave in waves]
        sounds = [file.add_stream(codecs[1], rate, layout=("mono", "stereo")[len(wave) - 1]) for wave in waves]
        tracks = [file.add_stream_from_template(source.streams[0]) for source in sources]
        if adjust:
            adjust(file)
        for number in frames:
            frame = av.VideoFrame.from_ndarray(red_corner(number), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, fps)
            packets += video.encode(frame)
        packets += video.encode() if frames else []
        for stream, wave in zip(sounds, waves, strict=True):
            sound = av.AudioFrame.from_ndarray(np.ascontiguousarray(wave), "fltp", stream.layout.name)
            sound.sample_rate, sound.time_base, sound.pts = rate, Fraction(1, rate), 0
            packets += [*stream.encode(sound), *stream.encode()]
        for track, source in zip(tracks, sources, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = track
                packets.append(packet)
        file.mux(
            sorted(packets, key=lambda packet: (packet.pts if packet.dts is None else packet.dts) * packet.time_base)
        )
    return path
