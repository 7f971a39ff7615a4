"""The one path from a model's scores to filtered lists in the user's own ids."""
