"""Comparisons, tuning, the papers' experiments, and the report."""
