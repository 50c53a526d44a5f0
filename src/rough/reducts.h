/* Reducts: the sets of attributes that can stand in for all, and have none to spare. */
#ifndef FPGAML_REDUCTS_H
#define FPGAML_REDUCTS_H

#include "rough/core.h"

typedef struct ReductRequest
{
	CoreRequest meaning;
	double keep; /* see oracle.h */
	size_t max_count;
	double deadline; /* on job_clock(). With INFINITY, it stops after a fixed amount of work. */
} ReductRequest;

/* There is always one. They are sorted by size, and then by their attributes. */
typedef struct Reducts
{
	uint64_t *sets;
	size_t count;
	size_t n_words;    /* of each */
	size_t least_size; /* proved: none is smaller */
	bool complete;
} Reducts;

extern bool find_reducts(Arena arena, const Table *table, const ReductRequest *request,
						 Reducts *reducts);

#endif
