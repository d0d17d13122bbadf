#include "json.h"

void sj_write_string(FILE *file, const char *text) {
  fputc('"', file);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    if (*c < ' ' || *c == '"' || *c == '\\')
      fprintf(file, "\\u%04x", *c);
    else
      fputc(*c, file);
  fputc('"', file);
}

/* Digits only: the program may have chosen a locale whose decimal point is a comma. */
void sj_write_seconds(FILE *file, double seconds) { fprintf(file, "%.0fe-9", seconds * 1e9); }
