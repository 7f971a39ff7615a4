"""The default model: two stages, with other models as its sources of candidates and features."""
