"""Small MPI programs with known scaling; `scalejudge demo` builds one."""
