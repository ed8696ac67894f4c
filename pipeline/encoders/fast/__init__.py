"""Tuned paths."""
