"""Metrics over the whole catalogue, with intervals and paired tests."""
