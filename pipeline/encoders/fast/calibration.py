"""The fixed inputs on which int8 layers learn their ranges. They are the same for every dataset."""

import numpy as np
from PIL import Image

DIALOGUES = (
    ("I washed your wool jumper at 90 degrees.", "Oh, great. Now it will fit the cat!"),
    ("Did Maria call? She said she'd be here by ten, and it's nearly noon.", "No. I'm sorry, I really don't know."),
    ("Well... thanks, I guess.", "You are the best doctor in this whole hospital, and I mean that."),
    ("What?", "Wait - you told them we were moving to Chicago, and you didn't think to ask me first?"),
)


def photographs(height: int, width: int) -> list[np.ndarray]:
    """Returns a portrait, a building and a flower, which come with Matplotlib and scikit-learn."""
    from matplotlib.cbook import get_sample_data
    from sklearn.datasets import load_sample_images

    files = [get_sample_data("grace_hopper.jpg", asfileobj=False), *load_sample_images().filenames]
    return [np.asarray(Image.open(file).convert("RGB").resize((width, height))) for file in files]
