/* Adds up the weights of equal packed rows as they arrive, so that only distinct ones are held. */
#ifndef FPGAML_GROUPS_H
#define FPGAML_GROUPS_H

#include "base/arena.h"

/* Rows wait in batches, whose cache misses overlap. */
#define GROUPS_BATCH 64

/* A row is its words, and then its weight. */
typedef struct Groups
{
	Arena arena;
	int n_words;
	size_t count;
	size_t capacity; /* in words */
	uint64_t *rows;
	int slot_bits;
	uint32_t *slots; /* open addressing: a row's number plus 1, or 0 */
	int n_waiting;
	uint64_t *waiting;
} Groups;

extern bool groups_open(Arena arena, int n_words, Groups *groups);

/* Takes in the rows that wait. */
extern bool groups_settle(Groups *groups);
extern void groups_clear(Groups *groups);

static inline const uint64_t *
groups_row(const Groups *groups, size_t number)
{
	return groups->rows + number * (groups->n_words + 1);
}

/* Where to write the next row's words. They are zero. */
static inline uint64_t *
groups_next(Groups *groups)
{
	return groups->waiting + (size_t) groups->n_waiting * (groups->n_words + 1);
}

static inline bool
groups_add_next(Groups *groups, uint64_t weight)
{
	groups_next(groups)[groups->n_words] = weight;
	return ++groups->n_waiting < GROUPS_BATCH || groups_settle(groups);
}

#endif
