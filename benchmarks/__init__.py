"""Benchmarks. Each module is a command; docs/benchmarks.md gives them with their results."""
