"""Speech and heads in which a label can be planted."""

import cv2
import numpy as np

RATE = 16_000
PERSON = [10, 10, 150, 160]
SKINS = [(215, 170, 140), (160, 110, 80), (235, 200, 180)]


def speech(rng, hertz, semitones=0.0, decibels=0.0, stress_db=0.0, pause_s=0.0, variation=1.0, words=4):
    """Hums words, each at its own pitch, loudness and length. `variation` scales all that differs by chance."""
    pieces = [np.zeros(RATE // 10)]
    line_semitones, line_db = semitones + variation * rng.normal(), decibels + 2 * variation * rng.normal()
    for word in range(words):
        t = np.arange(round(RATE * (0.22 + 0.03 * variation * rng.uniform(-1, 1)))) / RATE
        pitch = hertz * 2 ** ((line_semitones + 0.7 * variation * rng.normal()) / 12)
        level = 0.04 * 10 ** ((line_db + stress_db * (word == 1) + variation * rng.normal()) / 20)
        voice = sum(np.sin(2 * np.pi * k * pitch * t) / k for k in range(1, 9))
        gap_s = 0.04 + 0.02 * variation * rng.random() + pause_s * (word == 1)
        pieces += [level * voice * np.abs(np.sin(np.pi * t / t[-1])) ** 0.4, np.zeros(round(RATE * gap_s))]
    wave = np.concatenate(pieces)
    return (wave + 2e-4 * rng.standard_normal(len(wave))).astype(np.float32)


def drawn_head(person, drop):
    """One of three faces, `drop` pixels lower than at rest."""
    image = np.full((160, 160, 3), 70, np.uint8)
    cv2.ellipse(image, (80, 75), (38, 52), 0, 0, 360, SKINS[person], -1)
    cv2.ellipse(image, (80, 28), (40, 16), 0, 0, 360, (50 + 50 * person, 30, 20), -1)
    for x in (64, 96):
        cv2.ellipse(image, (x, 62), (8, 4), 0, 0, 360, (240, 240, 240), -1)
        cv2.circle(image, (x, 62), 4, (30, 20, 20), -1)
        cv2.line(image, (x - 9, 53), (x + 9, 53), (60, 40, 30), 3)
    cv2.ellipse(image, (80, 83), (7, 3), 0, 0, 360, (140, 90, 70), -1)
    cv2.ellipse(image, (80, 100), (14, 3), 0, 0, 360, (90, 20, 30), -1)
    moved = cv2.warpAffine(image, np.array([[1, 0, 0], [0, 1, drop]], float), (160, 160), borderValue=(70, 70, 70))
    return cv2.GaussianBlur(moved, (0, 0), 1.2)
