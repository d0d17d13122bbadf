"""What can reach what, in the whole program. It needs no binding, and gets coarser past its budget.

It finds what each pointer may lead to, field by field, and copies small functions for each call so that
wrappers of `malloc` and MPI keep their callers apart. From that follow what each call may write, which
inputs reach a branch, and how a value grows with the size of a communicator.
"""
