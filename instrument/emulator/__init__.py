"""The emulator: a preloaded library that runs all ranks of an MPI program in turns. See emulator.h."""
