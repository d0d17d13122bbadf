"""Ties the parameters to the source, and checks those ties against the runs."""
