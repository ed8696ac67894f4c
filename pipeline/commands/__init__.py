"""What the commands of `deadpan` do. `pipeline.cli` imports each only when it is called."""
