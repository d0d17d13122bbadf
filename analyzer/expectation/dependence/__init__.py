"""What can reach what, in the whole program. It needs no binding, and always finishes."""
