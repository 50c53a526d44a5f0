/*
 * A layer is all subsets of one size among some columns. A device lists them by itself, so the host
 * sends no subsets. With a filter, it gets back only the few that may hold a family worth listing.
 *
 * A subset is the places p[0] < p[1] < ... of its members among the layer's columns. Its number is
 * C(p[0], 1) + C(p[1], 2) + ..., which is the colexicographic order. So the subsets of the first m
 * columns come first, and those that differ only in their lowest pair p[0], p[1] are neighbours.
 */
#ifndef FPGAML_LAYER_H
#define FPGAML_LAYER_H

#include "count/backend.h"
#include "count/filter.h"

typedef struct LayerQuery
{
	Terms terms;
	int size; /* at least 2 */
	int n_columns;
	const uint16_t *columns; /* by place: each has 2 states or more, and none fewer than the last */
	uint32_t max_cells;      /* the limit that they were fitted to, or MAX_LAYER_CELLS if more */

	bool has_next; /* the layer of the next size will follow, as a rule */

	/* Without bars, every subset's answer comes back, by number and as in a SubsetBatch. */
	LayerFilter filter;
	int64_t *answers;

	/* With bars, there is one sum. Survivors come in any order, and those beyond room are counted.
	 */
	Survivor *survivors;
	size_t max_survivors;
	size_t n_survivors;
} LayerQuery;

/* C(n, k), for a result that fits 56 bits. */
static inline uint64_t
count_subsets_of(int n, int k)
{
	uint64_t count = 1;

	for (int i = 0; i < k; i++)
		count = count * (uint64_t) GREATER(n - i, 0) / (uint64_t) (i + 1);
	return count;
}

#define NO_PLACE UINT16_MAX
#define NO_NUMBER UINT64_MAX

/* For finding the numbers of subsets of up to a layer's size. */
typedef struct Numbering
{
	uint16_t *places;                         /* per column of the table, or NO_PLACE */
	uint32_t (*parts)[MAX_LAYER_SIZE];        /* per place: what it adds as each member */
	uint64_t (*column_parts)[MAX_LAYER_SIZE]; /* the same per column; 2^32 without a place */
} Numbering;

extern bool numbering_open(Arena arena, const Table *table, const LayerQuery *query,
						   Numbering *numbering);

/* Of these columns, which come highest place first. NO_NUMBER if one has no place. */
static ALWAYS_INLINE uint64_t
number_of_subset(const Numbering *numbering, const uint16_t *columns, int size)
{
	uint64_t number = 0;

#pragma GCC unroll 6
	for (int i = 0; i < size; i++)
		number += numbering->column_parts[columns[i]][size - 1 - i];
	return number > UINT32_MAX ? NO_NUMBER : number;
}

/* The reverse. */
extern void columns_of_number(const Numbering *numbering, const LayerQuery *query, uint64_t number,
							  uint16_t *columns);

/* Keeps as many of the query's first columns as the limits allow. Returns whether any subset is
 * left. */
extern bool layer_fit_limits(LayerQuery *query, const Table *table, const LayerLimits *limits);

/* The bytes of the query's arrays, and their places in a block of memory that begins a page. */
extern size_t layer_bytes(const LayerQuery *query);
extern void layer_place_arrays(LayerQuery *query, void *memory);

#endif
