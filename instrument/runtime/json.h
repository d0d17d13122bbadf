/* Writes JSON's strings and numbers. */
#ifndef SCALEJUDGE_JSON_H
#define SCALEJUDGE_JSON_H

#include <stdio.h>

void sj_write_string(FILE *file, const char *text);
void sj_write_seconds(FILE *file, double seconds);

#endif
