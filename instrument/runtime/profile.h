/* A run's profile: the threads' trees merged, then reduced over ranks, then written by rank 0. */
#ifndef SCALEJUDGE_PROFILE_H
#define SCALEJUDGE_PROFILE_H

#include "events.h"

#include <mpi.h>
#include <signal.h>
#include <stdio.h>

enum { SJ_TIME, SJ_VISITS, SJ_BYTES, SJ_BLOCKS, SJ_THREAD_BLOCKS, SJ_FIRST_PEAK, SJ_FIRST_LOOP = SJ_FIRST_PEAK + SJ_PEAKS };

struct sj_statistic {
  double minimum, sum, maximum, busiest_rank;
};

struct sj_path {
  char *key;
  uint32_t kind, loops, sizes, ranks; /* `ranks` counts those that ran it */
  struct sj_path *first_child, *next_sibling;
  struct sj_statistic values[];
};

struct sj_rank {
  char host[72], cpus[120]; /* those that it may run on, as 0-3,8 */
  double compute_time, mpi_time, blocks, peak_memory, peak_allocated, run_delay, emulation_memory;
};

struct sj_run {
  int ranks, threads, oversubscribed;
  double wall_time;
  struct sj_replay replay;
};

/* A loop has its entries and its trips. A size has 1 if the rank saw it, and its value. */
static inline size_t sj_first_size(const struct sj_path *path) { return SJ_FIRST_LOOP + 2 * (size_t)path->loops; }
static inline size_t sj_value_count(uint32_t loops, uint32_t sizes) { return SJ_FIRST_LOOP + 2 * ((size_t)loops + sizes); }

/* These give null when memory runs out; a rank that has no tree still takes part in the reduction. */
struct sj_path *sj_new_path(const char *key, uint32_t kind, uint32_t loops, uint32_t sizes);
struct sj_path *sj_child_named(struct sj_path *parent, const char *key, uint32_t kind, uint32_t loops, uint32_t sizes);
struct sj_path *sj_merge_threads(int rank, struct sj_rank *totals);
struct sj_path *sj_reduce_ranks(struct sj_path *tree, MPI_Comm world);
void sj_free_paths(struct sj_path *tree);

/* Collective. Afterwards rank 0 knows which of its probes had one value on every rank that ran them. */
void sj_reduce_probes(MPI_Comm world);
void sj_write_probes(FILE *file);

/* Ends this rank's measurement, the first time, and gives the seconds that it ran. */
double sj_take_stock(void);
/* Collective. A failure is reported on standard error and never reaches the program. */
void sj_write_profile(void);

/* Every rank answers as MPI starts. Any rank may end the roll call, for all. */
void sj_answer_roll_call(void);
int sj_all_answered_roll_call(void);
void sj_end_roll_call(void);

/* From here on, the time in which the main thread waits for a processor is its `run_delay`. */
void sj_start_run_delay(void);
struct sj_rank sj_describe_rank(void);
/* The scheduler's name for this job, or "". */
const char *sj_batch_job(void);
void sj_write_command(FILE *file);
void sj_write_setup(FILE *file);

struct sj_output {
  FILE *file;
  char *partial_path, *final_path;
  struct sigaction on_file_too_large;
};

/* A file's path in the folder of the profiles, to be freed; null if memory runs out. */
char *sj_path_in_output(const char *name);
void sj_make_parents(char *path);

void sj_open_output(struct sj_output *output, const struct sj_run *run, const struct sj_path *tree);
void sj_write_rank(struct sj_output *output, int rank, const struct sj_rank *totals);
void sj_close_output(struct sj_output *output);

#endif
