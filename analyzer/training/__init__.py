"""Makes data for the judge's model, tunes it, and measures it."""
