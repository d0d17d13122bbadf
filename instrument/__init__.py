"""The compiler wrappers, counter insertion and the C runtime.

Clang or Flang emits unoptimised IR. The wrapper edits that text, and the same compiler then optimises it.

- Counters go into the compiler's own text, because older compilers reject what llvmlite prints. llvmlite's
  copy is for analysis: it promotes scalars to SSA form and leaves the blocks as they are, so both sides
  number loops alike.
- That copy is read as text too, and llvmlite's library is called directly. Walking its Python objects takes
  a call into LLVM for each operand, and importing them takes longer than compiling a small file.
- Accessors are inlined into the summary, so that reads which bound no loop can be sliced away.
- Records stay in memory. SROA would pack a small struct into the bits of one integer, which hides its
  fields.
- Counts are taken before optimisation, so they describe the source. They gather in locals, which the
  optimiser reduces to closed forms, and reach memory after a loop nest, on return, and before a call that
  may not return.
- What follows from other counts is not counted (`weights.py`). A region's descriptor says how many blocks
  each visit and each trip runs, which loops are entered once a trip, and which have fixed trips. The code
  adds only the difference, which for a plain nest is zero. A wrong guess of trips costs time, never a count.
- A loop-free function that calls regions is a region too. Without it, two phases that share a kernel would
  fold into one call path, and paths would not match the source.
"""
