#include "suggestion.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_EDITS = 2, SHORTEST_ABBREVIATION = 3 };

/* Levenshtein's distance. row[j] is that from the typed letters so far to j of the name's. */
static size_t count_edits(const char *typed, size_t size, const char *name) {
    const size_t length = strlen(name);
    size_t *row = allocate(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            const size_t replacing = diagonal + (typed[i] != name[j]);
            diagonal = row[j + 1];
            row[j + 1] = smaller(replacing, smaller(row[j], row[j + 1]) + 1);
        }
    }
    const size_t n_edits = row[length];
    free(row);
    return n_edits;
}

void consider_name(suggestion *best, const char *name) {
    const bool abbreviated =
        best->size >= SHORTEST_ABBREVIATION && !strncmp(name, best->typed, best->size);
    const size_t n_edits = abbreviated ? 1 : count_edits(best->typed, best->size, name);
    if (n_edits <= smaller(MOST_EDITS, best->size / 2) &&
        (!best->name || n_edits < best->n_edits)) {
        best->name = name;
        best->n_edits = n_edits;
    }
}
