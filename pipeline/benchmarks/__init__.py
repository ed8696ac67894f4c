"""The benchmarks of `deadpan bench`: speed, memory and quality."""
