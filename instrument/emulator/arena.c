/* The memory that all ranks share. It lies at the same address in each, so they pass pointers. */
#include "emulator.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST = 6, PAGE = 4096, RETURNED_FROM = 8 << 20, LEAST_ARENA = 16 << 20 };

struct block {
  struct block *next;
  int size_class, owner;
};

void map_arena(int ranks) {
  /* Only the pages in use take memory. A limit on addresses may allow less than the machine has. */
  size_t bytes = 4 * (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  void *memory;
  while ((memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) == MAP_FAILED)
    if ((bytes /= 4) < LEAST_ARENA) exhausted("address space");
  madvise(memory, bytes, MADV_DONTDUMP);
  job = memory;
  job->size = ranks;
  job->unused = (char *)memory + (sizeof *job + (size_t)ranks * sizeof *job->ranks + PAGE) / PAGE * PAGE;
  job->end = (char *)memory + bytes;
}

/* A small block goes back to the rank that took it. Each page that is new to a process costs it a fault. */
static struct block **free_list(int size_class, int owner) {
  return size_class < SMALL_CLASSES && owner >= 0 ? &job->ranks[owner].free_blocks[size_class] : &job->free_blocks[size_class];
}

void *shared_alloc(size_t bytes) {
  int size_class = 0;
  while (size_class < LARGE_CLASSES && (size_t)1 << (size_class + SMALLEST) < bytes + sizeof(struct block)) size_class++;
  if (size_class == LARGE_CLASSES) exhausted("memory for messages");
  struct block **list = free_list(size_class, world_rank), *block = *list;
  if (block) {
    *list = block->next;
  } else {
    size_t size = (size_t)1 << (size_class + SMALLEST);
    if (size > (size_t)(job->end - job->unused)) exhausted("memory for messages");
    block = (struct block *)job->unused;
    job->unused += size;
  }
  *block = (struct block){NULL, size_class, world_rank};
  return block + 1;
}

void *shared_zeros(size_t bytes) { return memset(shared_alloc(bytes), 0, bytes); }

void shared_free(void *memory) {
  if (!memory) return;
  struct block *block = (struct block *)memory - 1, **list = free_list(block->size_class, block->owner);
  size_t size = (size_t)1 << (block->size_class + SMALLEST);
  if (size >= RETURNED_FROM) madvise((void *)(((uintptr_t)memory + PAGE) / PAGE * PAGE), size - 2 * PAGE, MADV_REMOVE);
  block->next = *list;
  *list = block;
}

void *own_zeros(size_t bytes) {
  void *memory = calloc(1, bytes ? bytes : 1);
  if (!memory) exhausted("memory");
  return memory;
}

void *own_copy(const void *original, size_t bytes) {
  void *copy = own_zeros(bytes);
  return bytes ? memcpy(copy, original, bytes) : copy;
}
