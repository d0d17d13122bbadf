"""Carries a study over to another machine, from a few runs there."""
