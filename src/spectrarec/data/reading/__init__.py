"""The one reader, from whatever a shop exports to an event log."""
