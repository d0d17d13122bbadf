"""Carries a study over to another machine, from a few runs there.

1. A function's time is computation. An MPI call's time in the study is split, by non-negative least
  squares, among its messages, its bytes, and what it may wait for: other calls, and computation.
2. The new runs give a ratio of times for each region. One factor for each resource is fitted to those, with
  a smaller one for each region.
3. Intervals come from the uncertainty of the factors, and beyond the study from that of its models too.
"""
