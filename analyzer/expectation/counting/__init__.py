"""Sums the work that interpretation found, for each call path."""
