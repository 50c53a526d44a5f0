/* Counts subsets of columns with few states, by AND and popcount. */
#ifndef FPGAML_BY_BITMAPS_H
#define FPGAML_BY_BITMAPS_H

#include "count/bit_kernels.h"
#include "count/terms.h"

#define MIN_BITMAP_SUBSET 2
#define MAX_BITMAP_SUBSET 16

typedef struct BitmapCounter BitmapCounter;

typedef struct BitmapCounterSize
{
	int subset_size;
	size_t max_queries;
	size_t spare_bytes; /* for gathered rows; any amount will do */
} BitmapCounterSize;

/* One thread's working space. */
extern BitmapCounter *bitmap_counter_open(Arena arena, const Table *table, const Bitmaps *bitmaps,
										  BitmapCounterSize size);
extern size_t bitmap_counter_bytes(const Table *table, const Bitmaps *bitmaps,
								   BitmapCounterSize size);

/* Adds to the queries' answers. */
extern void count_by_bitmaps(BitmapCounter *counter, const Query *queries, size_t n_queries,
							 int n_sums);

#endif
