"""What is kept on disk: the workspace, the cache, stores, the manifest, folds and results."""
