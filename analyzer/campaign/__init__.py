"""Runs a program over a grid of parameters."""
