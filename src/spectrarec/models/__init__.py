"""The contract that every model keeps, and the models."""
