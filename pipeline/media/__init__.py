"""Decoding, checking and writing clips."""
