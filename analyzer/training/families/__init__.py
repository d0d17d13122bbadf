"""Templates of program families, which generator.py reads."""
