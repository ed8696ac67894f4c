"""Using trained models on new clips, through the same stages as a dataset."""
