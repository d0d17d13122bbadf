"""The C runtime, compiled against the user's MPI on first use."""
