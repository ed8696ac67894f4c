"""Folds and validation parts that keep related samples together."""
