/* Lists the minimal sets that meet every one of some entries. */
#ifndef FPGAML_HITTING_H
#define FPGAML_HITTING_H

#include "base/arena.h"

typedef struct HittingSearch
{
	const uint64_t *entries; /* the smallest first */
	size_t n_entries;
	size_t n_members;
	size_t n_words; /* of a set */

	/* Gets each set; false ends the search. It may lower the two limits. */
	bool (*visit)(struct HittingSearch *search, const uint64_t *set, size_t size);
	void *context;
	size_t max_size;
	double max_work; /* nominal nanoseconds */

	double work;
	bool cut_by_size; /* there may be larger sets */
} HittingSearch;

/* Returns whether it came to its end. */
extern bool list_hitting_sets(Job *job, HittingSearch *search);

#endif
