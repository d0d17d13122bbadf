/* The paths that the program's own code opens, as hashes, and where it prints. */
#include "events.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { KNOWN_PATHS = 1 << 12, PATH_STEPS = 32 };

static int is_first_write_of(uint32_t hash) {
  static _Atomic uint32_t known[KNOWN_PATHS];
  for (uint32_t step = 0; step < PATH_STEPS; step++) {
    uint32_t found = 0;
    if (atomic_compare_exchange_strong(&known[(hash + step) % KNOWN_PATHS], &found, hash)) return 1;
    if (found == hash) return 0;
  }
  return 1;
}

static int is_local_to_host(const char *path, size_t length) {
  static const char *const roots[] = {"/proc/", "/sys/", "/dev/"};
  for (size_t i = 0; i < sizeof roots / sizeof *roots; i++)
    if (length >= strlen(roots[i]) && memcmp(path, roots[i], strlen(roots[i])) == 0) return 1;
  return 0;
}

void scalejudge_opens(struct scalejudge_node *counts, const char *path, int64_t length, int writes) {
  if (!path) return;
  size_t bytes = length < 0 ? strlen(path) : (size_t)length;
  if (is_local_to_host(path, bytes)) return;
  uint32_t hash = 1;
  for (size_t i = 0; i < bytes; i++) hash = sj_mixed(hash, (unsigned char)path[i]);
  hash += !hash;
  int64_t *peaks = sj_node_of(counts)->peaks, *highest = &peaks[writes ? SJ_PATH_WRITTEN : SJ_PATH_READ];
  if (hash > *highest) *highest = hash;
  peaks[writes ? SJ_WRITES : SJ_READS] = 1;
  peaks[SJ_FILES_WRITTEN] += writes && is_first_write_of(hash);
}

void scalejudge_opens_stream(struct scalejudge_node *counts, const char *path, const char *mode) {
  scalejudge_opens(counts, path, -1, mode && mode[0] != 'r');
}

void scalejudge_opens_descriptor(struct scalejudge_node *counts, const char *path, int flags) {
  scalejudge_opens(counts, path, -1, (flags & O_CREAT) != 0);
}

void scalejudge_prints(struct scalejudge_node *counts, int line) {
  int64_t *peaks = sj_node_of(counts)->peaks;
  peaks[SJ_PRINTS] = 1;
  if (line > peaks[SJ_PRINT_LINE]) peaks[SJ_PRINT_LINE] = line;
}

void scalejudge_prints_to_stream(struct scalejudge_node *counts, const void *stream, int line) {
  if (stream == stdout || stream == stderr) scalejudge_prints(counts, line);
}

void scalejudge_prints_to_unit(struct scalejudge_node *counts, int unit, int line) {
  enum { FORTRAN_ERROR = 0, FORTRAN_OUTPUT = 6 };
  if (unit == FORTRAN_OUTPUT || unit == FORTRAN_ERROR) scalejudge_prints(counts, line);
}
