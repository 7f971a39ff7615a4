"""The default model: a small ranker over the evidence of other models."""
