#include "emulation.h"

#include "tree.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* With the node, since code without counters may call MPI later from elsewhere. */
static SCALEJUDGE_PER_THREAD const struct scalejudge_node *last_caller;
static SCALEJUDGE_PER_THREAD int last_line;

void scalejudge_calls_mpi(struct scalejudge_node *node, int line) {
  last_caller = node;
  last_line = line;
}

int sj_is_emulated(void) {
  static int answer = -1;
  if (answer < 0 && !(answer = dlsym(RTLD_DEFAULT, "scalejudge_emulator") != NULL)) dlerror();
  return answer;
}

static void add_callers(const struct sj_node *node, char *text, size_t size) {
  if (!node->counts.region) return;
  add_callers(node->parent, text, size);
  size_t used = strlen(text);
  snprintf(text + used, size - used, "\t%s", node->counts.region->key);
}

void scalejudge_describe_position(char *text, size_t size) {
  const struct sj_node *node = sj_node_of(scalejudge_current);
  while (node->counts.region && node->counts.region->kind != SCALEJUDGE_FUNCTION) node = node->parent;
  snprintf(text, size, "%d", last_caller == &node->counts ? last_line : 0);
  add_callers(node, text, size);
}
