"""Pretrained encoders: a folder per role, with a file per family."""
