"""A language model that is asked for the label, and is not trained on the project's data."""
