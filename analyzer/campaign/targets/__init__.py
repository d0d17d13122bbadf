"""Target runs: a few ranks of the target, with checks on, and the runs that say whether to believe them.

`running` makes one run, `controls` the small ones, `bisection` finds the first rank count, and `examining`
leads.
"""
