"""Target runs: a few ranks of the target, with checks on, and the runs that say whether to believe them.

`running` makes one run, `controls` the small ones, `witnessing` judges what fires, and `examining` leads.
"""
