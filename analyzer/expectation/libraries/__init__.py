"""Models of the code that has no summary: MPI, libc, C++, OpenMP and Fortran."""
