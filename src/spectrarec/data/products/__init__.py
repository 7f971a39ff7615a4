"""The catalogue: a shop's product table, and how its exports are read."""
