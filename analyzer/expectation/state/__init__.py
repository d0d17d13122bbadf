"""What symbolic execution works on and yields: memory, frames, work and verification conditions."""
