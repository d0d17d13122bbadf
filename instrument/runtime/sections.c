/* MPI reads a section as if its elements were copied side by side. A datatype does that with no copy. */
#include "sections.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The standard ABI of MPI 5 has other names for these. */
#if defined MPI_ABI_VERSION && !defined MPI_Type_f2c
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Type_c2f MPI_Type_toint
#endif

static int is_contiguous(const struct sj_descriptor *array) {
  ptrdiff_t dense_stride = (ptrdiff_t)array->element_bytes;
  int has_gaps = 0;
  for (int i = 0; i < array->rank; i++) {
    if (array->dimensions[i].extent == 0) return 1;
    has_gaps |= array->dimensions[i].extent != 1 && array->dimensions[i].stride != dense_stride;
    dense_stride *= array->dimensions[i].extent;
  }
  return !has_gaps;
}

static void refuse_section(const char *call, const char *why) {
  fprintf(stderr, "scalejudge: %s is given a strided section %s; pass a contiguous array\n", call, why);
  sleep(1); /* MPICH drops what it has not yet forwarded */
  PMPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

static ptrdiff_t elements_below(const struct sj_descriptor *array, int dimension) {
  ptrdiff_t elements = 1;
  for (int i = 0; i < dimension; i++) elements *= array->dimensions[i].extent;
  return elements;
}

/* The first `count` elements of the lowest `rank` dimensions: some whole slices, and a part of the next. */
static MPI_Datatype first_elements(const struct sj_descriptor *array, int rank, ptrdiff_t count, MPI_Datatype element) {
  MPI_Datatype slices, both;
  if (rank == 0) {
    PMPI_Type_contiguous((int)count, element, &slices);
    return slices;
  }
  ptrdiff_t in_slice = elements_below(array, rank - 1), whole = count / in_slice;
  MPI_Aint stride = array->dimensions[rank - 1].stride;
  MPI_Datatype slice = first_elements(array, rank - 1, in_slice, element);
  PMPI_Type_create_hvector((int)whole, 1, stride, slice, &slices);
  PMPI_Type_free(&slice);
  if (count % in_slice == 0) return slices;
  MPI_Datatype parts[] = {slices, first_elements(array, rank - 1, count % in_slice, element)};
  PMPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, whole * stride}, parts, &both);
  PMPI_Type_free(&parts[0]);
  PMPI_Type_free(&parts[1]);
  return both;
}

struct sj_section scalejudge_section(const char *call, const struct sj_descriptor *array, const int *count,
                                     const int *datatype) {
  if (*count <= 0 || is_contiguous(array)) return (struct sj_section){*count, *datatype, 0};
  MPI_Datatype given = MPI_Type_f2c(*datatype), element;
  MPI_Aint lower, extent, element_bytes = (MPI_Aint)array->element_bytes;
  PMPI_Type_get_extent(given, &lower, &extent);
  if (lower != 0 || extent <= 0 || element_bytes % extent != 0 || *count * extent % element_bytes != 0)
    refuse_section(call, "with a datatype that spans or splits its elements");
  ptrdiff_t elements = *count * extent / element_bytes;
  if (elements > elements_below(array, array->rank)) refuse_section(call, "with fewer elements than its count");
  PMPI_Type_contiguous((int)(element_bytes / extent), given, &element);
  MPI_Datatype made = first_elements(array, array->rank, elements, element);
  PMPI_Type_free(&element);
  PMPI_Type_commit(&made);
  return (struct sj_section){1, MPI_Type_c2f(made), 1};
}

void scalejudge_require_contiguous(const char *call, const struct sj_descriptor *array) {
  if (!is_contiguous(array)) refuse_section(call, "where no datatype can describe it");
}

void scalejudge_free_section(struct sj_section *section) {
  if (!section->is_made) return;
  MPI_Datatype made = MPI_Type_f2c(section->datatype);
  PMPI_Type_free(&made);
}
