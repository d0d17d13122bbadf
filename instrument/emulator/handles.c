/* Finds our records by the program's handles, and the real MPI's calls by their names. */
#include "emulator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

extern struct real_call __start_real_calls[], __stop_real_calls[];

__attribute__((constructor)) static void find_real_calls(void) {
  for (struct real_call *call = __start_real_calls; call < __stop_real_calls; call++) call->address = dlsym(RTLD_NEXT, call->name);
  dlerror();
}

enum { FIRST_BITS = 8 };

static struct entry *first_buckets[1 << FIRST_BITS], **buckets = first_buckets;
static int bits = FIRST_BITS;
static size_t entries;

static struct entry **bucket_of(uintptr_t key) { return &buckets[(uint64_t)key * 0x9E3779B97F4A7C15u >> (64 - bits)]; }

static void link_entry(struct entry *entry) {
  entry->next = *bucket_of(entry->key);
  *bucket_of(entry->key) = entry;
}

/* The old table stays, since another thread may be asking for its rank. */
static void grow(void) {
  struct entry **old = buckets;
  size_t count = (size_t)1 << bits;
  buckets = own_zeros(4 * count * sizeof *buckets);
  bits += 2;
  for (size_t i = 0; i < count; i++)
    for (struct entry *entry = old[i], *next; entry; entry = next) {
      next = entry->next;
      link_entry(entry);
    }
}

void add_entry(struct entry *entry, enum handle_kind kind, uintptr_t key) {
  if (++entries > (size_t)2 << bits) grow();
  *entry = (struct entry){NULL, kind, key};
  link_entry(entry);
}

void *find_entry(enum handle_kind kind, uintptr_t key) {
  struct entry *entry = *bucket_of(key);
  while (entry && (entry->key != key || entry->kind != kind)) entry = entry->next;
  return entry;
}

void remove_entry(struct entry *entry) {
  struct entry **link = bucket_of(entry->key);
  while (*link != entry) link = &(*link)->next;
  *link = entry->next;
  entries--;
}

void fatal_error(const char *call, int error) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  PMPI_Error_string(error, text, &length);
  fflush(NULL);
  if (world_rank >= 0 && job->is_target) {
    char told[MPI_MAX_ERROR_STRING + 64];
    snprintf(told, sizeof told, "%s fails: %.*s", call, (int)strcspn(text, "\t\n"), text);
    scalejudge_last_event("error", 0, 0, told);
  }
  dprintf(STDERR_FILENO, "scalejudge: rank %d: An error occurred in %s: %s\n", world_rank, call, text);
  _exit(1);
}
