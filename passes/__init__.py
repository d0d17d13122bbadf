"""LLVM IR in, summary out. Pure: nothing here writes IR or runs a compiler."""
