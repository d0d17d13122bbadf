/* What the runtime and the emulator (instrument/emulator) know of each other. They meet by name, when the program runs. */
#ifndef SCALEJUDGE_EMULATION_H
#define SCALEJUDGE_EMULATION_H

#include "scalejudge.h"

#include <stddef.h>

int sj_is_emulated(void);

/* Where this thread is, between tabs: the line of its MPI call or 0, and the keys of the regions from `main` down. */
SCALEJUDGE_API void scalejudge_describe_position(char *text, size_t size);

#endif
