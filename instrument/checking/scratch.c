/* Keeps a target run from changing the user's files, since what it writes rests on made-up data.
 *
 * The run's working folder holds links to the user's. A change to a path that leads outside SCALEJUDGE_CHECK_FOLDER is
 * made to a copy below that folder, which the run then reads too. This guards against accidents, and is no sandbox. */
#undef _FORTIFY_SOURCE
#include "checking.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Fortran opens even its input for writing. A larger file is opened for reading instead of being copied. */
enum { LARGEST_COPY = 1 << 28 };
enum use { READS, CHANGES, REPLACES, UNLINKS };

struct place {
  const char *path;
  bool is_read_only;
  char room[2 * PATH_MAX];
};

static int open_raw(const char *path, int flags) { return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0700); }
static bool exists(const char *path) { return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0; }

static bool is_below(const char *path, const char *folder) {
  return strncmp(path, folder, strlen(folder)) == 0 && (path[strlen(folder)] == '/' || !path[strlen(folder)]);
}

/* As realpath, but the path's end need not exist, and may be a link that is meant itself. */
static void resolve(char *path, bool follows, char *resolved) {
  char *slash = strrchr(path, '/');
  if (follows && realpath(path, resolved)) return;
  if (!slash) {
    *resolved = '\0';
    return;
  }
  *slash = '\0';
  resolve(path, true, resolved);
  *slash = '/';
  if (slash[1]) strncat(resolved, slash, PATH_MAX - 1 - strlen(resolved));
}

static void make_parents(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    syscall(SYS_mkdirat, AT_FDCWD, path, 0700);
  }
}

static void copy_file(const char *from, const char *to, off_t bytes) {
  int original = open_raw(from, O_RDONLY), copy = open_raw(to, O_WRONLY | O_CREAT);
  while (bytes > 0 && sendfile(copy, original, NULL, (size_t)bytes) > 0) continue;
  close(original);
  close(copy);
}

static void choose(struct place *place, int directory, const char *path, enum use use) {
  const char *folder = getenv("SCALEJUDGE_CHECK_FOLDER");
  char whole[2 * PATH_MAX], real[PATH_MAX];
  place->path = path, place->is_read_only = false;
  if (!folder || !path || !*path) return;
  int length = snprintf(place->room, sizeof place->room, "%s/outside", folder);
  if (use == READS && !exists(place->room)) return;
  if (*path == '/')
    snprintf(whole, sizeof whole, "%s", path);
  else if (directory == AT_FDCWD)
    snprintf(whole, sizeof whole, "/proc/self/cwd/%s", path);
  else
    snprintf(whole, sizeof whole, "/proc/self/fd/%d/%s", directory, path);
  resolve(whole, use != UNLINKS, real);
  if (is_below(real, folder) || is_below(real, "/dev") || is_below(real, "/proc") || is_below(real, "/sys")) return;

  snprintf(place->room + length, sizeof place->room - (size_t)length, "%s", real);
  struct stat facts;
  int original = open_raw(real, O_PATH);
  bool is_there = original >= 0 && fstat(original, &facts) == 0;
  if (original >= 0) close(original);
  bool is_file = is_there && S_ISREG(facts.st_mode);
  if ((use == READS && !exists(place->room)) || (is_there && !is_file && use != UNLINKS)) return;
  if (!exists(place->room)) {
    if ((place->is_read_only = is_file && use == CHANGES && facts.st_size > LARGEST_COPY)) return;
    make_parents(place->room);
    if (is_file) copy_file(real, place->room, use == CHANGES ? facts.st_size : 0);
    if (is_there && S_ISDIR(facts.st_mode)) syscall(SYS_mkdirat, AT_FDCWD, place->room, 0700);
  }
  place->path = place->room;
}

static const char *path_for(struct place *place, int directory, const char *path, enum use use) {
  int program_errno = errno;
  choose(place, directory, path, use);
  errno = program_errno;
  return place->path;
}

#define AT(directory, path, use) path_for(&(struct place){0}, directory, path, use)
#define HERE(path, use) AT(AT_FDCWD, path, use)
/* Under a name of our own in C, since the C library's headers declare these in many ways. */
#define TAKE_OVER(result, name, ...)                       \
  CHECKING result own_##name(__VA_ARGS__) __asm__(#name); \
  result own_##name(__VA_ARGS__)
#define NEXT(name) ((__typeof__(own_##name) *)dlsym(RTLD_NEXT, #name))

static int open_at(int directory, const char *path, int flags, mode_t mode) {
  struct place place;
  bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & (O_CREAT | O_TRUNC);
  path_for(&place, directory, path, !writes ? READS : flags & O_TRUNC ? REPLACES : CHANGES);
  return (int)syscall(SYS_openat, directory, place.path, place.is_read_only ? flags & ~O_ACCMODE : flags, mode);
}

/* The mode is read only by a call that makes a file, so it does no harm where none was passed. */
#define MODE __extension__({ va_list rest; va_start(rest, flags); mode_t mode = va_arg(rest, mode_t); va_end(rest); mode; })
#define OPENERS(suffix)                                                                                                  \
  TAKE_OVER(int, open##suffix, const char *path, int flags, ...) { return open_at(AT_FDCWD, path, flags, MODE); }        \
  TAKE_OVER(int, __open##suffix##_2, const char *path, int flags) { return open_at(AT_FDCWD, path, flags, 0); }          \
  TAKE_OVER(int, openat##suffix, int at, const char *path, int flags, ...) { return open_at(at, path, flags, MODE); }    \
  TAKE_OVER(int, creat##suffix, const char *path, mode_t mode) { return open_at(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode); } \
  TAKE_OVER(int, truncate##suffix, const char *path, off_t bytes) {                                                      \
    int file = open_at(AT_FDCWD, path, O_WRONLY, 0), result = file < 0 ? file : ftruncate(file, bytes);                  \
    return file < 0 || close(file) ? -1 : result;                                                                        \
  }                                                                                                                      \
  /* Room for all ranks could fill the disk in one call. */                                                              \
  TAKE_OVER(int, fallocate##suffix, int file, int mode, off_t start, off_t bytes) { return lengthen(file, mode, start + bytes); } \
  TAKE_OVER(int, posix_fallocate##suffix, int file, off_t start, off_t bytes) { return lengthen(file, 0, start + bytes) ? errno : 0; } \
  TAKE_OVER(FILE *, fopen##suffix, const char *path, const char *mode) {                                                 \
    struct place place;                                                                                                  \
    path_for(&place, AT_FDCWD, path, use_of(mode));                                                                      \
    return NEXT(fopen##suffix)(place.path, place.is_read_only ? "r" : mode);                                             \
  }                                                                                                                      \
  TAKE_OVER(FILE *, freopen##suffix, const char *path, const char *mode, FILE *stream) {                                 \
    struct place place;                                                                                                  \
    path_for(&place, AT_FDCWD, path, use_of(mode));                                                                      \
    return NEXT(freopen##suffix)(place.path, place.is_read_only ? "r" : mode, stream);                                   \
  }                                                                                                                      \
  TAKE_OVER(int, stat##suffix, const char *path, void *facts) { return NEXT(stat##suffix)(HERE(path, READS), facts); }

static int lengthen(int file, int mode, off_t end) {
  struct stat facts;
  return fstat(file, &facts) ? -1 : mode || facts.st_size >= end ? 0 : ftruncate(file, end);
}

static enum use use_of(const char *mode) { return *mode == 'w' ? REPLACES : *mode == 'a' || strchr(mode, '+') ? CHANGES : READS; }

OPENERS()
OPENERS(64)

static int rename_at(int from_directory, const char *from, int to_directory, const char *to, unsigned flags) {
  struct place old;
  /* A file that is outside is copied, and the copy moves. */
  if (path_for(&old, from_directory, from, READS) == from && strcmp(AT(from_directory, from, CHANGES), from) != 0)
    path_for(&old, from_directory, from, READS);
  if (old.path == from) path_for(&old, from_directory, from, UNLINKS);
  return (int)syscall(SYS_renameat2, from_directory, old.path, to_directory, AT(to_directory, to, UNLINKS), flags);
}

TAKE_OVER(int, rename, const char *from, const char *to) { return rename_at(AT_FDCWD, from, AT_FDCWD, to, 0); }
TAKE_OVER(int, renameat, int from_at, const char *from, int to_at, const char *to) { return rename_at(from_at, from, to_at, to, 0); }
TAKE_OVER(int, renameat2, int from_at, const char *from, int to_at, const char *to, unsigned flags) { return rename_at(from_at, from, to_at, to, flags); }
TAKE_OVER(int, unlinkat, int at, const char *path, int flags) { return NEXT(unlinkat)(at, AT(at, path, UNLINKS), flags); }
TAKE_OVER(int, unlink, const char *path) { return own_unlinkat(AT_FDCWD, path, 0); }
TAKE_OVER(int, rmdir, const char *path) { return own_unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
TAKE_OVER(int, remove, const char *path) { return NEXT(remove)(HERE(path, UNLINKS)); }
TAKE_OVER(int, mkdirat, int at, const char *path, mode_t mode) { return NEXT(mkdirat)(at, AT(at, path, REPLACES), mode); }
TAKE_OVER(int, mkdir, const char *path, mode_t mode) { return own_mkdirat(AT_FDCWD, path, mode); }
TAKE_OVER(int, access, const char *path, int mode) { return NEXT(access)(HERE(path, READS), mode); }
TAKE_OVER(int, chdir, const char *path) { return NEXT(chdir)(HERE(path, READS)); }
TAKE_OVER(void *, opendir, const char *path) { return NEXT(opendir)(HERE(path, READS)); }
