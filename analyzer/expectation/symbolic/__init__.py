"""Exact symbolic values, the conditions on them, their sums and recurrences, and their growth."""
