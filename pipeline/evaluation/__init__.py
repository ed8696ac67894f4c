"""Metrics, intervals, tests and baselines."""
