"""Talks to a language model, and serves one. It knows nothing of what is asked."""
