"""Sums the work that interpretation found, for each call path.

It keeps a lower and an upper set of terms. A guard that cannot be solved is dropped from the upper set and
adds nothing to the lower, and a bound is `tight` only where the two meet.
"""
