"""Many experiments from one file: each is built, run and judged on its own, and an index joins them."""
