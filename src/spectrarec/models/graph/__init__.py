"""Models that propagate embeddings over user-item graphs."""
