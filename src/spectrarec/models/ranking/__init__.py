"""Training a ranker: for the default model, and for `together`."""
