/* The interface between instrumented code and a measurement back end. interface.py states it again in IR.
 *
 * A visit to a region runs these steps inline:
 *
 *   node = scalejudge_current->children[region->slot];
 *   if (node->region != region) node = scalejudge_find(scalejudge_current, region);
 *   if (--node->countdown < 0) scalejudge_start(node);
 *   ... the body, with scalejudge_current = node unless the region is a leaf ...
 *   if (node->countdown < 0) scalejudge_stop(node);
 *
 * So a back end chooses, through the countdown, which visits it hears of.
 *
 * - A visit runs inline. It finds its node in a small cache in the caller's node, and counts down; the runtime
 *   is called only when the countdown asks for a time sample. In a function that is likely to be inlined, the
 *   look-up is a call of a pure function, which the optimiser moves out of the caller's loops.
 * - Each thread builds its own tree, without locks. A parallel region gets the node that forked it as one more
 *   argument, and a task in one more word (`handover.py`). An ended thread's tree goes to the next, so memory
 *   follows the call paths alone.
 * - A function restores the node that was current when it was called, so one operation serves returns,
 *   exceptions and `longjmp`.
 * - A short region is sampled, or left untimed by a rule on its code, never folded by its run time. The call
 *   tree is then the same in every run.
 * - One table lists the MPI calls (`mpi_calls.h`), for C and for Fortran. A wrapper that finds itself inside
 *   another does not count, which covers MPICH's Fortran layer and MPI-IO.
 * - In `MPI_Finalize` (`attach.c`) the trees merge along a binomial tree of ranks, and rank 0 streams the per-rank totals
 *   into the file.
 * - The logical clock is replayed afterwards (`replay.c`). A timestamp that travelled with each message would
 *   change its size or its matching.
 * - Allocations and opened files are counted at their call sites (`resources.py`). Replacing `malloc` would
 *   count MPI's own memory, and clash with the program's allocator.
 * - Set-up code has probes (`passes/probes.py`), which record the numbers that it handles. They lie outside
 *   loops or on a parser's result, so a parser of any kind needs no model.
 * - The sizes that loops run up to (`passes/sizes.py`) are kept in the node, so each call path has its own.
 * - Score-P gets blocks as a user metric, added as a region ends. A metric plugin would need a shared library
 *   at run time, and one counter for the whole thread in place of those that the descriptors imply.
 */
#ifndef SCALEJUDGE_H
#define SCALEJUDGE_H

#include <pthread.h>
#include <stdint.h>

#define SCALEJUDGE_API __attribute__((visibility("default")))

/* SimGrid runs its ranks in turns on one thread, and gives each a copy of the program's globals. The other
 * name keeps objects of the two kinds from being linked together. */
#ifdef SCALEJUDGE_SIMGRID
#define SCALEJUDGE_PER_THREAD
#define scalejudge_current scalejudge_current_of_a_simgrid_rank
#else
#define SCALEJUDGE_PER_THREAD _Thread_local
#endif

/* Every object file refers to this, so the linker's complaint tells the user what to do. */
#define scalejudge_register scalejudge_runtime_is_missing__link_with_scalejudge_mpicc_mpicxx_or_mpifort

/* A brief function has short, fixed loops. It only counts down, and its time stays in its caller. */
enum scalejudge_kind { SCALEJUDGE_FUNCTION, SCALEJUDGE_MPI, SCALEJUDGE_LIBRARY, SCALEJUDGE_STARTUP, SCALEJUDGE_BRIEF };
enum scalejudge_callee { SCALEJUDGE_SEEN, SCALEJUDGE_UNDECIDED, SCALEJUDGE_UNSEEN };
enum { SCALEJUDGE_SLOTS = 32, SCALEJUDGE_WITH_VISITS = -1, SCALEJUDGE_WITH_NOTHING = -2 };

/* Counts that follow from others are not kept at run time: a counter holds only what these leave over. */
struct scalejudge_loop {
  int32_t blocks_per_trip;
  int32_t entered_with; /* once for each trip of the loop of this number, or one of the constants above */
  int32_t trips_per_entry;
};

struct scalejudge_region {
  _Atomic uint64_t slot;   /* the back end may move a region, to end a collision */
  _Atomic uint64_t callee; /* for a function of another file: enum scalejudge_callee */
  const char *key, *name, *file;
  const struct scalejudge_loop *loops;
  uint32_t kind;
  uint16_t is_leaf, size_count;
  uint32_t line, loop_count;
  int32_t blocks_per_visit;
  _Atomic uint32_t moves;
};

/* One call path on one thread. */
struct scalejudge_node {
  struct scalejudge_node *children[SCALEJUDGE_SLOTS]; /* a cache; never null */
  struct scalejudge_region *region;
  int64_t countdown;
  int64_t helper_blocks; /* code that is no region adds to the current node's */
  int64_t blocks;
  struct {
    int64_t entries, trips;
  } loops[];
  /* A word for each size follows: its largest value so far, at first INT64_MIN. */
};

struct scalejudge_module {
  const char *summary;
  const char *counted; /* the functions with counters that other files can call, between line feeds; or null */
  struct scalejudge_module *next;
};

extern SCALEJUDGE_API SCALEJUDGE_PER_THREAD struct scalejudge_node *scalejudge_current;

/* Only instrumented code uses these: for the result of a look-up, and for the line that called a template which
 * allocates. An object that defined them itself could not go into a shared library unless it were built with -fPIC. */
extern SCALEJUDGE_API SCALEJUDGE_PER_THREAD struct scalejudge_node *scalejudge_found;
extern SCALEJUDGE_API SCALEJUDGE_PER_THREAD int scalejudge_line_of_caller;

SCALEJUDGE_API void scalejudge_register(struct scalejudge_module *module);

/* The same arguments give the same node, so the optimiser may call this early, or for no visit at all. */
SCALEJUDGE_API struct scalejudge_node *scalejudge_find(struct scalejudge_node *parent, struct scalejudge_region *region);
SCALEJUDGE_API void scalejudge_start(struct scalejudge_node *node);
SCALEJUDGE_API void scalejudge_stop(struct scalejudge_node *node);

/* Leaves regions until `node`, an earlier value of scalejudge_current, is current again: after an exception
 * or a longjmp. */
SCALEJUDGE_API void scalejudge_return_to(struct scalejudge_node *node);

/* Before a call out of a file: enters `callee` as a region unless some file with counters defines it. */
SCALEJUDGE_API void scalejudge_enter_if_unseen(struct scalejudge_region *callee);

/* Around the body of an OpenMP construct in `region`, which some thread reached at the call path `origin`. */
SCALEJUDGE_API struct scalejudge_node *scalejudge_join(struct scalejudge_region *region,
                                                       struct scalejudge_node *origin);
SCALEJUDGE_API void scalejudge_part(struct scalejudge_node *before);

/* A number in set-up code, which may be an input. The profile keeps those that have one value in the whole run. */
SCALEJUDGE_API void scalejudge_record(uint64_t probe, double value);

/* What the program's own code allocates, opens and prints, at the call path `node` (resources.py). */
SCALEJUDGE_API void scalejudge_allocated(struct scalejudge_node *node, const void *block, int64_t bytes, int line);
SCALEJUDGE_API void scalejudge_allocated_array(struct scalejudge_node *node, const void *descriptor, int line);
/* After a Fortran assignment, which allocates its left side if that has another shape. */
SCALEJUDGE_API void scalejudge_assigned_array(struct scalejudge_node *node, const void *descriptor, const void *before, int line);
SCALEJUDGE_API void scalejudge_counts_datatype(struct scalejudge_node *node, int change);
SCALEJUDGE_API void scalejudge_allocated_on_stack(struct scalejudge_node *node, int64_t bytes, int line);
SCALEJUDGE_API void scalejudge_freed(const void *block);
/* With a negative length, the path ends in a zero. */
SCALEJUDGE_API void scalejudge_opens(struct scalejudge_node *node, const char *path, int64_t length, int writes);
SCALEJUDGE_API void scalejudge_opens_stream(struct scalejudge_node *node, const char *path, const char *mode);
SCALEJUDGE_API void scalejudge_opens_descriptor(struct scalejudge_node *node, const char *path, int flags);
SCALEJUDGE_API void scalejudge_prints(struct scalejudge_node *node, int line);
SCALEJUDGE_API void scalejudge_prints_to_stream(struct scalejudge_node *node, const void *stream, int line);
SCALEJUDGE_API void scalejudge_prints_to_unit(struct scalejudge_node *node, int unit, int line);

/* Before a call that may wait, so that a deadlock can be shown on its line. */
SCALEJUDGE_API void scalejudge_calls_mpi(struct scalejudge_node *node, int line);

/* A new thread goes on from the call path that started it. std::thread hands that over under a token. */
SCALEJUDGE_API int scalejudge_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                             void *(*routine)(void *), void *argument);
SCALEJUDGE_API void scalejudge_hand_over(void *token);
SCALEJUDGE_API void scalejudge_take_over(void *token);

#endif
