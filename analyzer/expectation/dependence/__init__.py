"""Points-to, mod/ref and taint analysis of the whole program. It gets coarser past its budget.

It finds what each pointer may lead to, field by field, and copies small functions for each call so that
wrappers of `malloc` and MPI keep their callers apart. From that follow what each call may write, and which
inputs reach a branch.
"""
