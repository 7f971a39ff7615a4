"""How alike items are. Every model builds on these."""
