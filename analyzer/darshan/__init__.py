"""Reads Darshan logs, and says what is wrong with the I/O in them."""
