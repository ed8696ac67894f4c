"""Words in time and in subwords, and the streams that join the modalities."""
