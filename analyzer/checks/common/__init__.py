"""What several checks share, and the running of them all."""
