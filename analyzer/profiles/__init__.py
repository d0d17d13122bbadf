"""Measurements in: each reader builds an `Experiment`."""
