"""Symbolic execution: runs the summaries on symbolic values, in calling context.

- A value is a polynomial over parameters, the rank, counters and unknowns (`symbolic/algebra.py`). `floor(x)`
  is `x - frac(x)` and a branch is a factor that is 0 or 1, so `end - begin` cancels as in the program.
- Memory is exact at known offsets. Any other write havocs what it may touch (`state/memory.py`).
- A loop's body runs with a symbol for all that it changes, until no more is found to change (`induction.py`).
  The symbols' recurrences give the trips and the state afterwards (`trip_counts.py`). Recursion is a loop
  over its levels (`recursion.py`).
- Calls with the same arguments and memory are remembered, and a budget of steps bounds the rest
  (`budget.py`). Where the runs show that a loop which exhausted it holds much of the work, it gets a second
  try, from only what it cannot change.
- Each value that has a limit gives a verification condition (`state/conditions.py`).
  `counting/obligations.py` picks a rank and a trip on which it is largest and its guards hold, so a limit is
  a witness and not a bound.
- A library call does what its model in `libraries/` says. Without one it may write all that it can reach.
"""
