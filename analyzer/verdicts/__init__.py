"""Compares what the code says, what the counters counted and what the clock measured."""
