/*
 * The table as one bitmap, or plane, per state of each column but its last.
 *
 * A row of weight w has a bit for each power of two in w, and the bits of one power fill whole
 * words. So a weighted count is a sum of popcounts, each shifted by its word's power.
 */
#ifndef FPGAML_BITMAPS_H
#define FPGAML_BITMAPS_H

#include "table/table.h"

/* A column with more states has no planes. The limit is above what default bins make. */
#define MAX_BITMAP_STATES 36
#define VECTOR_WORDS 8

/* Some rows of the table: those set in `mask`. */
typedef struct RowSet
{
	const uint64_t *planes; /* n_words apart */
	size_t n_words;         /* a multiple of VECTOR_WORDS */
	const uint64_t *mask;
	const uint64_t *powers; /* per word; NULL if all are 0 */
	uint64_t n_bits;
	uint64_t weight;
} RowSet;

typedef struct Bitmaps
{
	RowSet rows;
	uint32_t *first_plane; /* per column, and one past the last */
	size_t n_planes;
} Bitmaps;

/* Sets the sizes, which bitmaps_bytes() and the cost of counting follow from. */
extern bool bitmaps_plan(Arena arena, const Table *table, Bitmaps *bitmaps);
extern bool bitmaps_fill(Arena arena, const Table *table, Bitmaps *bitmaps);

static inline size_t
bitmaps_bytes(const Bitmaps *bitmaps)
{
	return bitmaps->n_planes * bitmaps->rows.n_words * sizeof(uint64_t);
}

/* Filling them takes a row number per bit. */
static inline size_t
bitmaps_peak_bytes(const Bitmaps *bitmaps)
{
	return bitmaps_bytes(bitmaps) +
		   bitmaps->rows.n_words * (64 * sizeof(uint32_t) + 2 * sizeof(uint64_t));
}

static inline uint32_t
bitmaps_planes_of(const Bitmaps *bitmaps, int column)
{
	return bitmaps->first_plane[column + 1] - bitmaps->first_plane[column];
}

#endif
