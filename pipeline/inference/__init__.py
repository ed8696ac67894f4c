"""Using trained models on new clips, through the same stages as a dataset."""

WHISPER = "openai/whisper-base"  # transcribes a clip that comes without its text
