/* The interface between instrumented code and a measurement back end. counters.py emits calls to it. */
#ifndef SCALEJUDGE_H
#define SCALEJUDGE_H

#include <stdint.h>

#define SCALEJUDGE_API __attribute__((visibility("default")))

enum scalejudge_kind { SCALEJUDGE_FUNCTION, SCALEJUDGE_MPI, SCALEJUDGE_LIBRARY, SCALEJUDGE_STARTUP };

struct scalejudge_region {
  const char *key;
  uint32_t loops;
  uint32_t kind;
};

struct scalejudge_module {
  const char *summary;
  struct scalejudge_module *next;
};

struct scalejudge_node;

/* Blocks run by code that is no region, not yet credited to the current one. */
extern SCALEJUDGE_API _Thread_local uint64_t scalejudge_blocks;
extern SCALEJUDGE_API _Thread_local struct scalejudge_node *scalejudge_current;

SCALEJUDGE_API void scalejudge_register(struct scalejudge_module *module);

/* Returns the region's counters: its blocks, then the entries and trips of each loop. */
SCALEJUDGE_API uint64_t *scalejudge_enter(const struct scalejudge_region *region);

/* Leaves regions until `node`, an earlier value of scalejudge_current, is current again. One call thus
 * serves a return, a caught exception and a longjmp. */
SCALEJUDGE_API void scalejudge_return_to(struct scalejudge_node *node);

/* A thread announces a parallel construct; its team then joins the announced call path. */
SCALEJUDGE_API void scalejudge_fork(void);
SCALEJUDGE_API uint64_t *scalejudge_join(const struct scalejudge_region *region);

#endif
