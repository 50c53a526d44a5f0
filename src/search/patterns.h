/*
 * Bounds on what the variables not yet placed can gain: pattern databases (Yuan and Malone, UAI
 * 2012). The variables are split into groups. A group's table has the exact optimum for each subset
 * of it, were all other variables allowed as parents. The tables of a split add up to a bound, and
 * the least of several splits is taken.
 */
#ifndef FPGAML_PATTERNS_H
#define FPGAML_PATTERNS_H

#include "search/lanes.h"

#define MAX_SPLITS 4
#define MAX_GROUPS 8
#define MAX_GROUP_SIZE 28

typedef struct PatternTable
{
	int size;
	int members[MAX_GROUP_SIZE];
	int64_t *gains; /* by the members placed, a bit each */
	uint32_t index_of_byte[8][256];
	uint32_t index_of_lane[N_LANES];
	bool has_low;
} PatternTable;

typedef struct Patterns
{
	LaneMap lanes; /* for the search that they serve */
	int n_splits;
	int n_groups;
	PatternTable *tables; /* split by split */
} Patterns;

typedef struct PatternSize
{
	int group_size;
	int n_splits;
} PatternSize;

extern double patterns_bytes(const Component *component, PatternSize size);
extern double patterns_work(const Component *component, PatternSize size);
extern bool patterns_open(Arena arena, const Component *component, PatternSize size,
						  Patterns *patterns);

/*
 * Those of the lanes whose gain so far, with the bound on the rest, is above the threshold.
 * Raises *highest to the largest such sum.
 */
extern uint64_t patterns_filter(const Patterns *patterns, uint64_t high, uint64_t lanes,
								const int64_t gains[N_LANES], int gain_shift, int64_t threshold,
								int64_t *highest);

#endif
