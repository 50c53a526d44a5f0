/* Finds the rows that match in some attributes, where NULL matches anything, without all pairs. */
#ifndef FPGAML_WILDCARDS_H
#define FPGAML_WILDCARDS_H

#include "table/table.h"

typedef struct MatchVisitor
{
	/* Gets each matching pair with different decisions, at least once. False ends the search. */
	bool (*visit)(void *context, size_t row, size_t other);
	void *context;
} MatchVisitor;

/* Returns the nominal nanoseconds taken, and gives up once they exceed max_work. Any thread may
 * call it. */
extern double find_matches(Arena arena, const Table *table, const uint64_t *attributes,
						   MatchVisitor visitor, double max_work);

/* Adds the attributes in which both rows are known, and differ. Returns whether there are any. */
extern bool find_differences(const Table *table, bool nulls_match, size_t row, size_t other,
							 uint64_t *attributes);

/* As Backend.find_core with matching NULLs. False, with the job intact, if all pairs would be
 * quicker. */
extern bool wildcards_find_core(Job *job, const Table *table, bool *in_core);

#endif
