/* The checks that arithmetic.py calls when a value is out of range, and those of the heap and the stack. */
#include "checking.h"

#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { KNOWN_PLACES = 1 << 12, PLACE_STEPS = 16, LARGE_BLOCK = 1 << 16, BLOCKS_A_LOOK = 1 << 12 };
/* The stack of a target run is this many times the user's, since checked code takes more of it. */
enum { STACK_ROOM = 8 };

/* As in arithmetic.py. */
static const char *const kinds[] = {"add",    "sub",     "mul",       "power", "shift",     "shifted", "divide",
                                    "narrow", "convert", "rounded", "unrounded", "index", "widened"};

static bool is_new_place(void *place) {
  static _Atomic(void *) known[KNOWN_PLACES];
  for (size_t step = 0; step < PLACE_STEPS; step++) {
    void *found = NULL;
    if (atomic_compare_exchange_strong(&known[((size_t)place + step) % KNOWN_PLACES], &found, place)) return true;
    if (found == place) return false;
  }
  return false;
}

#define ONCE(...) \
  if (is_new_place(__builtin_return_address(0))) scalejudge_event(__VA_ARGS__)

CHECKING void scalejudge_out_of_range(int kind, double value, double low, double high) {
  if (strcmp(kinds[kind], "divide") == 0) scalejudge_last_event(kinds[kind], 0, 0, "");
  ONCE(kinds[kind], value, value < low ? low : high, "");
}

CHECKING double scalejudge_power(int base, int exponent) { return pow(base, exponent); }

/* `length` is what a function of the printf family gave, and `is_cut` whether it kept to the room. */
CHECKING void scalejudge_printed(int length, int64_t room, int is_cut) {
  if (length < room || room <= 0) return;
  if (!is_cut) scalejudge_last_event("printed", length + 1, (double)room, "");
  ONCE("cut", length + 1, (double)room, "");
}

CHECKING void scalejudge_takes_stack(int64_t bytes, int is_fortran) {
  /* Our Fortran programs have a large stack, on which Flang also keeps what other compilers do not. */
  double below = is_fortran ? 0 : (double)(stack_top - (char *)__builtin_frame_address(0));
  double needed = (double)bytes + (below > 0 && below < STACK_ROOM * limits[STACK] ? below : 0);
  if (needed <= limits[STACK]) return;
  ONCE(is_fortran ? "automatic" : "stack", needed, limits[STACK], "");
  if (needed > (is_fortran ? limits[MOST_HEAP] : STACK_ROOM / 2 * limits[STACK])) scalejudge_last_event("limit", 0, 0, "its stack was full");
}

static double heap_in_use(void) {
  static size_t (*of_sanitizer)(void);
  if (!of_sanitizer) of_sanitizer = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
  if (of_sanitizer) return (double)of_sanitizer();
#if __GLIBC_PREREQ(2, 33)
  struct mallinfo2 heap = mallinfo2();
  return (double)heap.uordblks + (double)heap.hblkhd;
#else
  return 0;
#endif
}

void scalejudge_allocates(size_t bytes) {
  static unsigned blocks;
  static bool is_told;
  if (bytes < LARGE_BLOCK && ++blocks % BLOCKS_A_LOOK) return;
  double total = heap_in_use() + (double)bytes;
  if (total > limits[HEAP] && !is_told) {
    is_told = true;
    scalejudge_event("heap", total, limits[HEAP], "");
  }
  if (total > limits[MOST_HEAP]) scalejudge_last_event("limit", 0, 0, "it needed more memory than a rank gets on this machine");
}

/* The checked program is linked with --wrap for each of these, so the libraries that it loads are left alone. */
#define WRAP(result, name, bytes, parameters, ...)            \
  extern result real_##name parameters __asm__(#name) __attribute__((weak)); \
  CHECKING result __wrap_##name parameters {                  \
    scalejudge_allocates(bytes);                              \
    return real_##name(__VA_ARGS__);                          \
  }

WRAP(void *, malloc, bytes, (size_t bytes), bytes)
WRAP(void *, calloc, count * bytes, (size_t count, size_t bytes), count, bytes)
WRAP(void *, realloc, bytes > malloc_usable_size(old) ? bytes - malloc_usable_size(old) : 0, (void *old, size_t bytes), old, bytes)
WRAP(void *, aligned_alloc, bytes, (size_t alignment, size_t bytes), alignment, bytes)
WRAP(void *, memalign, bytes, (size_t alignment, size_t bytes), alignment, bytes)
WRAP(int, posix_memalign, bytes, (void **made, size_t alignment, size_t bytes), made, alignment, bytes)
WRAP(void *, _Znwm, bytes, (size_t bytes), bytes)
WRAP(void *, _Znam, bytes, (size_t bytes), bytes)
WRAP(void *, _ZnwmSt11align_val_t, bytes, (size_t bytes, size_t alignment), bytes, alignment)
WRAP(void *, _ZnamSt11align_val_t, bytes, (size_t bytes, size_t alignment), bytes, alignment)
