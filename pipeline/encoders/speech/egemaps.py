"""The 25 low-level descriptors of eGeMAPS (version 2), by openSMILE: pitch, loudness, voice quality and formants."""

import threading

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.speech import SpeechEncoder
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.messages.errors import MissingExtraError
from pipeline.runtime.batching import Engine

ACCEPTS = ()

HOP = 320  # every second one of openSMILE's frames
LONGEST_WINDOW = 960  # samples; openSMILE leaves out the frames for which this would reach past the end


class Egemaps(SpeechEncoder):
    hop = receptive = HOP

    def __init__(self) -> None:
        try:
            import opensmile
        except ImportError as error:
            raise MissingExtraError("eGeMAPS needs openSMILE. Run `pip install opensmile`.") from error
        self.smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.LowLevelDescriptors)
        self.lock = threading.Lock()

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        padded = np.pad(wave, (0, LONGEST_WINDOW)).clip(-1, 32767 / 32768)  # it is made 16-bit, and would wrap around
        with self.lock:
            descriptors = self.smile(padded, SAMPLE_RATE)[0]
        return descriptors.T[::2]


def load(recipe: Recipe, engine: Engine) -> SpeechEncoder:
    engine.keep_fp32()
    return Egemaps()
