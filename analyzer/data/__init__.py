"""What crosses stages, and its stored forms."""
