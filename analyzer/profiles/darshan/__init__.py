"""Reads Darshan logs, binary or as text, and turns those of a campaign into an experiment."""
