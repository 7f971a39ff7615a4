"""Who will buy within the horizon."""
