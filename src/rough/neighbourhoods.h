/* For each row of a decision table, the decisions of the rows that match it in all attributes. */
#ifndef FPGAML_NEIGHBOURHOODS_H
#define FPGAML_NEIGHBOURHOODS_H

#include "rough/classes.h"

typedef struct Share
{
	uint32_t decision;
	uint64_t weight;
} Share;

/* Rows of one class have one neighbourhood. Its shares are those from first_share to the next's. */
typedef struct Neighbourhoods
{
	Classes classes;
	bool has_wildcards;
	uint32_t *class_of_row;
	size_t *first_share;
	Share *shares;
	uint64_t *weights;
} Neighbourhoods;

extern bool neighbourhoods_open(Arena arena, const Table *table, bool nulls_match,
								Neighbourhoods *neighbourhoods);

/* The weight of this decision among the rows that match the row. */
extern uint64_t neighbourhood_share(const Neighbourhoods *neighbourhoods, size_t row,
									uint32_t decision);

static inline uint64_t
neighbourhood_weight(const Neighbourhoods *neighbourhoods, size_t row)
{
	return neighbourhoods->weights[neighbourhoods->class_of_row[row]];
}

static inline bool
row_is_settled(const Neighbourhoods *neighbourhoods, size_t row)
{
	const size_t *first = neighbourhoods->first_share + neighbourhoods->class_of_row[row];

	return first[1] - first[0] == 1;
}

/* Whether part / whole is at least this level. A level such as 0.7 is not quite a double. */
static inline bool
reaches_level(uint64_t part, uint64_t whole, double level)
{
	return part == whole || (level < 1 && (double) part / (double) whole >= level);
}

/* Per decision, by weight. */
typedef struct Approximation
{
	uint64_t own;
	uint64_t lower; /* the rows among whose matches it has at least `precision` of the weight */
	uint64_t upper; /* those among whose matches the other decisions have less than that */
} Approximation;

extern Approximation *approximate(Arena arena, const Neighbourhoods *neighbourhoods,
								  double precision);

#endif
