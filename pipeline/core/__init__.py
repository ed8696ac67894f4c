"""Params, files, caches and job running: what every stage stands on."""
