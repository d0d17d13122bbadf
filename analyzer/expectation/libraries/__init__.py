"""Models of the code that has no summary: MPI, libc, C++, OpenMP and Fortran.

A model sees symbolic execution only through the two protocols in `machine.py`.
"""
