/* Runs a Fortran program on a large stack. gfortran keeps large and automatic arrays in static memory and on the
 * heap, and Flang keeps them on the stack, where the usual limit would end a program that is sound. */
#include <link.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

int __real_main(int count, char **arguments, char **environment);

enum { GUARD_BYTES = 1 << 20 };

static struct {
  int count, status;
  char **arguments, **environment;
} program;

static void run_program(void) { program.status = __real_main(program.count, program.arguments, program.environment); }

/* Only the pages in use take memory, but all count against a limit on the address space. */
static size_t stack_bytes(void) {
  struct rlimit stack, space, data;
  if (getrlimit(RLIMIT_STACK, &stack) || getrlimit(RLIMIT_AS, &space) || getrlimit(RLIMIT_DATA, &data)) return 0;
  size_t bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 2;
  if (bytes > space.rlim_cur / 16) bytes = space.rlim_cur / 16;
  if (bytes > data.rlim_cur / 16) bytes = data.rlim_cur / 16;
  return bytes > stack.rlim_cur ? bytes / GUARD_BYTES * GUARD_BYTES : 0;
}

/* An internal procedure that is passed as an argument runs from the stack. */
static int needs_to_execute(struct dl_phdr_info *file, size_t size, void *state) {
  (void)size, (void)state;
  for (int i = 0; i < file->dlpi_phnum; i++)
    if (file->dlpi_phdr[i].p_type == PT_GNU_STACK && file->dlpi_phdr[i].p_flags & PF_X) return PROT_EXEC;
  return 0;
}

__attribute__((visibility("default"))) int __wrap_main(int count, char **arguments, char **environment) {
  static ucontext_t outer, inner;
  size_t bytes = stack_bytes();
  char *stack = bytes ? mmap(NULL, bytes + GUARD_BYTES, PROT_READ | PROT_WRITE | dl_iterate_phdr(needs_to_execute, NULL),
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)
                      : MAP_FAILED;
  if (stack == MAP_FAILED || getcontext(&inner)) return __real_main(count, arguments, environment);
  mprotect(stack, GUARD_BYTES, PROT_NONE);
  madvise(stack, bytes + GUARD_BYTES, MADV_NOHUGEPAGE);
  program.count = count, program.arguments = arguments, program.environment = environment;
  inner.uc_stack = (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = bytes};
  inner.uc_link = &outer;
  makecontext(&inner, run_program, 0);
  swapcontext(&outer, &inner);
  return program.status;
}
