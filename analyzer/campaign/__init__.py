"""Chooses the runs of a scaling study, and makes them: here, under Slurm, or on a simulated cluster."""
