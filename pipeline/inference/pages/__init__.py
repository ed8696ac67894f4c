"""The pages that show predictions: why the models answered one line as they did, and an episode over time."""

BINARY_NAMES = {"sarcasm": ("not sarcastic", "sarcastic"), "humor": ("not funny", "funny")}  # of the classes 0 and 1
