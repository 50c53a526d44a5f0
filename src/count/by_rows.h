/* Counts any subset of columns, with a pass over the rows. */
#ifndef FPGAML_BY_ROWS_H
#define FPGAML_BY_ROWS_H

#include "count/terms.h"

typedef struct RowCounter RowCounter;

/* One thread's working space, for subsets of one size with up to max_cells cells. */
extern RowCounter *row_counter_open(Arena arena, const Table *table, int subset_size,
									uint64_t max_cells);
extern size_t row_counter_bytes(const Table *table, uint64_t max_cells);

/* Adds to the query's answer. */
extern void count_by_rows(RowCounter *counter, const Query *query, int n_sums);

#endif
