/* Decision rules by LEM2. */
#ifndef FPGAML_RULES_H
#define FPGAML_RULES_H

#include "rough/neighbourhoods.h"

/* The attribute has a state from `low` to `high` or, where NULLs match, is NULL. */
typedef struct Condition
{
	int attribute;
	uint32_t low;
	uint32_t high;
} Condition;

typedef struct Rule
{
	uint32_t decision;
	Condition *conditions; /* by attribute, one each at most */
	int n_conditions;
	uint64_t support;  /* the weight of the rows that meet them and have the decision */
	uint64_t coverage; /* of all that meet them */
} Rule;

typedef struct RuleRequest
{
	/* Per attribute, how many of its first states are bins in rising order. Those make ranges. */
	const uint32_t *n_bins;
	uint64_t min_support;
	double min_confidence;
} RuleRequest;

/* By decision; the certain before the possible; then by falling support. */
typedef struct Rules
{
	Rule *items;
	size_t count;
	size_t capacity;
} Rules;

extern bool find_rules(Arena arena, const Neighbourhoods *neighbourhoods,
					   const RuleRequest *request, Rules *rules);

#endif
