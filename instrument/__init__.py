"""The compiler wrappers, counter insertion and the C runtime."""
