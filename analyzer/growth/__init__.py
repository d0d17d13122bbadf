"""Orders of growth, the assumptions that they hold under, and formulas as text."""
