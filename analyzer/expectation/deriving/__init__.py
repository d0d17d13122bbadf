"""Applies each function's summary where symbolic execution ends, with the sizes that the runs recorded."""
