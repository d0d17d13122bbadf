/* Flang's arrays, and MPI datatypes for their strided sections. The stubs of mpi_f08_calls.py call these. */
#ifndef SCALEJUDGE_SECTIONS_H
#define SCALEJUDGE_SECTIONS_H

#include "scalejudge.h"

#include <stddef.h>

/* Flang's CFI_cdesc_t. Strides are in bytes. */
struct sj_descriptor {
  void *base;
  size_t element_bytes;
  int version;
  unsigned char rank, others[3];
  struct {
    ptrdiff_t lower, extent, stride;
  } dimensions[];
};

/* What to pass with the address of the first element. The datatype is a Fortran handle. */
struct sj_section {
  int count, datatype, is_made;
};

/* Each of these ends the job, with a message, where `call` could not be made on the section itself. */
SCALEJUDGE_API struct sj_section scalejudge_section(const char *call, const struct sj_descriptor *array, const int *count,
                                                    const int *datatype);
SCALEJUDGE_API void scalejudge_require_contiguous(const char *call, const struct sj_descriptor *array);

/* MPI keeps the datatype for as long as a request needs it. */
SCALEJUDGE_API void scalejudge_free_section(struct sj_section *section);

#endif
