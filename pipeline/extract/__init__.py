"""Pretrained encoders, and the alignment of what they produce."""
