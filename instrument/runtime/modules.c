/* The source files of the program. */
#include "tree.h"

#include <stdatomic.h>

static _Atomic(struct scalejudge_module *) modules;

struct scalejudge_module *sj_modules(void) { return modules; }

#ifdef SCALEJUDGE_SIMGRID
#include <dlfcn.h>
#include <stdlib.h>

/* Nothing here is safe for a second thread, and SimGrid would not simulate its time. */
__attribute__((constructor(101))) static void keep_openmp_to_one_thread(void) {
  setenv("OMP_NUM_THREADS", "1", 1);
  setenv("OMP_THREAD_LIMIT", "1", 1);
  setenv("KMP_WARNINGS", "0", 0);
}

static void check_is_private(const struct scalejudge_module *module) {
  Dl_info theirs, ours;
  if (dladdr(module, &theirs) && dladdr((void *)&modules, &ours) && theirs.dli_fbase != ours.dli_fbase)
    sj_spoil("SimGrid's ranks share one copy of an instrumented shared library; link it statically");
}
#else
static void check_is_private(const struct scalejudge_module *module) { (void)module; }
#endif

void scalejudge_register(struct scalejudge_module *module) {
  check_is_private(module);
  module->next = modules;
  while (!atomic_compare_exchange_weak(&modules, &module->next, module)) {}
}
