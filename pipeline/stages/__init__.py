"""One module per DVC stage. Each has `SECTIONS`, the params it may read, and `run(params, workspace)`."""
