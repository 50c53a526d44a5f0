#include "count/terms.h"

#include "base/threads.h"
#include "count/fixed.h"

#define TERMS_PER_TASK 1024

/* Nominal nanoseconds to work out a term. */
#define TERM_NS 40

/* A batch with fewer cells than one for so many entries of a table works out its own terms. */
#define ENTRIES_PER_CELL 16

Tally
terms_compute(const TermTable *table, uint64_t count)
{
	int64_t term = table->is_entropy ? entropy_term(count, table->scale)
									 : gamma_term(count, table->prior, table->at_one, table->scale);

	return (Tally){count != 0, term};
}

static void
fill_values(void *context, size_t task, int thread)
{
	TermTable *table = context;
	uint64_t end = LESSER((task + 1) * TERMS_PER_TASK, table->size);

	for (uint64_t count = task * TERMS_PER_TASK; count < end; count++)
		table->tallies[count] = terms_compute(table, count);
}

/* BDeu has a prior for each size of count table. Later ones have many cells, so small counts. */
static uint64_t
table_size(const TermCache *cache, uint32_t n_earlier)
{
	uint64_t wanted = n_earlier < 16 ? 65536 : n_earlier < 1024 ? 1024 : 32;

	wanted = LESSER(wanted, memory_left(cache->arena.job) / 64 / sizeof(Tally));
	return LESSER(wanted, cache->largest_count + 1);
}

/* Its entry in the cache, or NO_ENTRY if the job fails. A new table is empty. */
static uint32_t
find_table(TermCache *cache, const Terms *terms, uint64_t prior)
{
	bool is_entropy = terms->kind == TERM_ENTROPY;
	uint64_t key = (prior * 64 + terms->scale) * 2 + is_entropy;
	uint32_t entry = dictionary_find_word(&cache->keys, key);

	if (entry != NO_ENTRY)
		return entry;

	TermTable *table = NEW(cache->arena, TermTable);

	if (!table ||
		!RESERVE(cache->arena, cache->tables, cache->capacity, (size_t) cache->keys.count + 1))
		return NO_ENTRY;
	*table = (TermTable){.is_entropy = is_entropy,
						 .scale = terms->scale,
						 .prior = prior,
						 .at_one = fixed_log_gamma(BIT(terms->scale) + prior, terms->scale)};
	cache->tables[cache->keys.count] = table;
	return dictionary_add_word(cache->arena, &cache->keys, key);
}

const TermTable *
terms_table(TermCache *cache, const Terms *terms, uint64_t prior, uint64_t n_cells)
{
	Job *job = cache->arena.job;
	uint32_t entry = find_table(cache, terms, prior);

	if (entry == NO_ENTRY)
		return NULL;
	if (cache->tables[entry]->tallies)
		return cache->tables[entry];

	TermTable filled = *cache->tables[entry];

	filled.size = table_size(cache, entry);
	if (n_cells < filled.size / ENTRIES_PER_CELL)
		return cache->tables[entry];
	filled.tallies = arena_alloc_aligned(cache->arena, filled.size, sizeof(Tally));
	if (!parallel_for(job, threads_for(job, (double) filled.size * TERM_NS, 0),
					  divide_up(filled.size, TERMS_PER_TASK), fill_values, &filled))
		return NULL;
	*cache->tables[entry] = filled;
	return cache->tables[entry];
}
