"""The checked program of a target run: what a build keeps for it, the pass, and the library that reports."""
