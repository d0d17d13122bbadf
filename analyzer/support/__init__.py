"""Plumbing that every stage shares: errors, settings, files and child processes."""
