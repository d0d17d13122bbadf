/* What a checked program, and the emulator in a target run, tell the library that is preloaded beside them.
 *
 * The library appends lines of fields between tabs to the file `report` in the folder SCALEJUDGE_CHECK_FOLDER:
 *
 *   counters  MODULE  OFFSET  COUNT     where a module's block counters lie in each rank's file RANK.counts
 *   event     RANK  MADE_UP  STEPS  SECONDS  KIND  VALUE  LIMIT  TEXT  FRAME...
 *
 * MADE_UP is 1 once the rank's data may depend on a made-up message. STEPS is the number of collectives that it has
 * passed, and SECONDS its processor time. A FRAME is FILE+ADDRESS, the innermost first.
 * Each place in the code is reported once by each rank.
 */
#ifndef SCALEJUDGE_CHECKING_H
#define SCALEJUDGE_CHECKING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The emulator also runs without this library. */
#ifdef SCALEJUDGE_EMULATOR_H
#define CHECKING __attribute__((visibility("default"), weak))
#else
#define CHECKING __attribute__((visibility("default")))
#endif

/* What the launcher sets a limit for, in SCALEJUDGE_CHECK_LIMITS and in this order. */
enum limited { HEAP, STACK, TAG, COMMUNICATORS, LIVE_REQUESTS, LIVE_DATATYPES, MOST_HEAP, STEPS, SECONDS, LIMITED };

extern CHECKING bool scalejudge_has_made_up;

/* `may_end` says whether the emulator's shared state is whole, so that the other ranks can go on without this one. */
CHECKING void scalejudge_begin_rank(int rank, bool (*may_end)(void));
CHECKING void scalejudge_event(const char *kind, double value, double limit, const char *text);
/* The event is the rank's last. */
CHECKING _Noreturn void scalejudge_last_event(const char *kind, double value, double limit, const char *text);
CHECKING void scalejudge_watch(enum limited what, double value);
CHECKING void scalejudge_passed_collective(void);
CHECKING void scalejudge_allocates(size_t bytes);

extern double limits[LIMITED];
extern char *stack_top;

#endif
