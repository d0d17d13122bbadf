"""Ties the parameters to the source."""
