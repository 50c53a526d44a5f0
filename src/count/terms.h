/* Tables of the terms for small counts, which most counts are. */
#ifndef FPGAML_TERMS_H
#define FPGAML_TERMS_H

#include "count/backend.h"
#include "table/dictionary.h"

/* What cells add to an answer: how many are occupied, and their terms. One instruction adds both.
 */
typedef int64_t Tally __attribute__((vector_size(2 * sizeof(int64_t))));

typedef struct TermTable
{
	Tally *tallies; /* of one cell, by its count */
	uint64_t size;
	bool is_entropy;
	int scale;
	uint64_t prior;
	int64_t at_one;
} TermTable;

typedef struct TermCache
{
	Arena arena;
	uint64_t largest_count;
	Dictionary keys;
	TermTable **tables;
	size_t capacity;
} TermCache;

/* A subset to count: where its answer goes, and a table for each of its sums. */
typedef struct Query
{
	const uint16_t *columns;
	int64_t *answer;
	const TermTable *const *tables;
} Query;

/*
 * The table for these terms with this prior; NULL if the job fails. It stays empty until it is
 * wanted for enough cells to pay for filling it.
 */
extern const TermTable *terms_table(TermCache *cache, const Terms *terms, uint64_t prior,
									uint64_t n_cells);

/* The tally of one cell, for a count beyond the table. */
extern Tally terms_compute(const TermTable *table, uint64_t count);

static inline void
add_tally(const Query *query, int sum, Tally tally)
{
	if (sum == 0)
		query->answer[0] += tally[0];
	query->answer[1 + sum] += tally[1];
}

/* Adds cells of the query's count table to its answer. */
static inline void
terms_add(const Query *query, int n_sums, const uint64_t *counts, size_t n_cells)
{
	for (int s = 0; s < n_sums; s++)
	{
		const TermTable *table = query->tables[s];
		const Tally *tallies = table->tallies;
		uint64_t size = table->size;
		Tally tally = {0};

		for (size_t i = 0; i < n_cells; i++)
			tally += __builtin_expect(counts[i] < size, true) ? tallies[counts[i]]
															  : terms_compute(table, counts[i]);
		add_tally(query, s, tally);
	}
}

#endif
