"""Compares two versions of a program: as binaries, as experiments, or as reports."""
