"""How work is run: devices, batching, the cluster, progress and errors."""
