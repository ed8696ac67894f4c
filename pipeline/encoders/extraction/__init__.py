"""Running an encoder over a dataset, through the cache."""
