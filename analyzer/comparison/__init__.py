"""Compares two versions of a program: as binaries, as experiments, or as reports.

Work, bytes, and messages in sequence (calls times the operation's latency term) are compared apart. A term
is new only if it outgrows what the region and its callees had, and what other regions have lost. So
extracting, inlining or moving a loop is no regression, and neither is a new pass that costs no more than
its caller's callees did.

- A loop that proof cannot bound is written `?`, and taken to be as it was unless its own function has
  changed.
- A rise in an upper bound counts where the code has changed, and the message says that it is a bound.
- Where proof does not reach a changed function, its summary decides. A higher power of `p`, or of a size
  that it already went through, is a regression. Any other new term is `undecided`.
- With runs, exact counts decide where proof has only a bound or nothing.

A change in cost needs:

- experiments, time: 10%, and 2% of the run, in a t-test over the common points at a false discovery rate of
  5%. One or two points need repetitions.
- experiments, counts: 1.5 times the blocks, bytes or MPI calls, and 5% of all of them.
- reports, or no common point: 90% intervals at the same `--at` that lie 10% apart, and 2% of the run.

A region that one side lacks is counted with its caller. Oversubscribed runs give counts only. If source
files that did not change have become slower too, that drift is taken out, with a warning. Other differences
between the two sides, such as compiler flags or the MPI library, are named.
"""
