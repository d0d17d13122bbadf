/* Follows Fortran's formatted output, in which a number that is too wide for its field becomes asterisks. */
#include "checking.h"

#include "../runtime/sections.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_FIELDS = 512, STATEMENTS = 4, MOST_TOLD = 64, STANDARD_ERROR = 0, STANDARD_OUTPUT = 6 };
/* Flang's codes for the types in a descriptor. */
enum { FIRST_INTEGER = 7, LAST_INTEGER = 10, FLOAT = 27, DOUBLE = 28, FIRST_COMPLEX = 32, LAST_COMPLEX = 38, RECORD = 42 };

struct field {
  char letter;
  int width, decimals;
};

/* Several, since an item of a statement may call a function that writes to a string. */
static _Thread_local struct statement {
  const void *cookie;
  const char *at, *end;
  int unit, count, next, restart; /* `restart` is where the format goes on when it runs out */
  struct field fields[MOST_FIELDS];
} statements[STATEMENTS];

static int peek(struct statement *self) {
  while (self->at < self->end && *self->at == ' ') self->at++;
  return self->at < self->end ? toupper((unsigned char)*self->at) : ')';
}

static int number(struct statement *self, int otherwise) {
  int value = isdigit(peek(self)) ? 0 : otherwise;
  while (isdigit(peek(self)) && value < 1000000) value = 10 * value + *self->at++ - '0';
  return value;
}

/* Repeats the fields from `first` on. */
static void repeat(struct statement *self, int first, int times) {
  for (int end = self->count; times > 1 && end > first && self->count < MOST_FIELDS; times--)
    for (int i = first; i < end && self->count < MOST_FIELDS; i++) self->fields[self->count++] = self->fields[i];
}

static void read_descriptor(struct statement *self, int letter) {
  int second = peek(self);
  /* These take no item: BN, BZ, DC, DP and the modes of rounding and signs. */
  bool is_mode = letter == 'R' || letter == 'S' || letter == 'T' || ((letter == 'B' || letter == 'D') && isalpha(second) && second != 'T');
  if (isalpha(second) && (is_mode || letter == 'E' || letter == 'D')) self->at++;
  if (is_mode && letter != 'T') return;
  struct field field = {(char)letter, number(self, 0), 0};
  if (peek(self) == '.') self->at++, field.decimals = number(self, 0);
  if (peek(self) == 'E' && (letter == 'E' || letter == 'G')) self->at++, number(self, 0);
  if (!is_mode && self->count < MOST_FIELDS) self->fields[self->count++] = field;
}

static void read_group(struct statement *self, int depth) {
  while (peek(self) != ')' && depth < 32) {
    int times = number(self, 1), letter = peek(self), first = self->count;
    if (letter == ')') break;
    self->at++;
    if (letter == '(') {
      if (depth == 1) self->restart = first;
      read_group(self, depth + 1);
    } else if (letter == '\'' || letter == '"') {
      while (self->at < self->end && *self->at++ != letter) continue;
    } else if (letter == 'H') {
      self->at += times;
    } else if (isalpha(letter) && letter != 'X' && letter != 'P') {
      read_descriptor(self, letter);
    }
    repeat(self, first, times);
  }
  self->at++;
}

static struct statement *statement_of(const void *cookie) {
  for (struct statement *each = statements; each < statements + STATEMENTS; each++)
    if (each->cookie == cookie) return each;
  return NULL;
}

/* With no format, it only forgets an earlier statement at that address. A string has a negative unit. */
CHECKING void scalejudge_begins_output(const void *cookie, const char *format, int64_t length, int unit) {
  static _Thread_local unsigned begun;
  struct statement *self = statement_of(cookie);
  if (!self) self = &statements[begun++ % STATEMENTS];
  self->cookie = cookie, self->unit = unit, self->at = format, self->end = format ? format + length : NULL;
  self->count = self->next = self->restart = 0;
  if (format) read_group(self, 0);
}

static void write_item(struct statement *self, double value, void *place) {
  static void *told[MOST_TOLD];
  if (!self || (self->next == self->count && (self->count == MOST_FIELDS || (self->next = self->restart) == self->count))) return;
  struct field field = self->fields[self->next++];
  if (!field.width || (field.letter != 'I' && field.letter != 'F') || value != value) return;
  double most = 1;
  for (int digits = field.width - (value < 0) - (field.letter == 'F' ? field.decimals + 1 : 0); digits > 0; digits--) most *= 10;
  void **slot = &told[(size_t)place % MOST_TOLD];
  if ((value < most && -value < most) || *slot == place) return;
  *slot = place;
  char name[32];
  snprintf(name, sizeof name, field.letter == 'F' ? "F%d.%d" : "I%d", field.width, field.decimals);
  bool is_shown = self->unit == STANDARD_OUTPUT || self->unit == STANDARD_ERROR;
  scalejudge_event(is_shown ? "shown" : "field", value, field.letter == 'I' ? most - 1 : most, name);
}

CHECKING void scalejudge_writes_item(const void *cookie, double value) { write_item(statement_of(cookie), value, __builtin_return_address(0)); }

static double number_at(const char *address, size_t bytes, int type) {
  if (type == FLOAT || type == DOUBLE) return type == FLOAT ? *(const float *)address : *(const double *)address;
  if (type < FIRST_INTEGER || type > LAST_INTEGER) return 0;
  return bytes == 8 ? (double)*(const int64_t *)address : bytes == 4 ? *(const int32_t *)address : bytes == 2 ? *(const int16_t *)address : *address;
}

CHECKING void scalejudge_writes_array(const void *cookie, const struct sj_descriptor *array) {
  struct statement *self = statement_of(cookie);
  int type = array->others[0];
  /* Their parts each take a field, so the rest of the statement is not followed. */
  if (self && (type == RECORD || (type >= FIRST_COMPLEX && type <= LAST_COMPLEX))) self->count = self->next = self->restart = 0;
  ptrdiff_t elements = self && self->count;
  for (int i = 0; i < array->rank; i++) elements *= array->dimensions[i].extent;
  for (ptrdiff_t element = 0; element < elements; element++) {
    const char *address = array->base;
    for (ptrdiff_t i = 0, rest = element; i < array->rank; rest /= array->dimensions[i++].extent)
      address += rest % array->dimensions[i].extent * array->dimensions[i].stride;
    write_item(self, number_at(address, array->element_bytes, type), __builtin_return_address(0));
  }
}
