"""Runs the summaries on symbolic values, in calling context."""
