"""Files and frames become one immutable event log."""
