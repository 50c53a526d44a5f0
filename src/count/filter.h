/*
 * The test by which a device drops the subsets of a last layer (count/layer.h) that hold no family
 * worth listing. It is that of score/lattice_judge.c in 32 bits, with all rounding in favour of the
 * subset. The OpenCL kernels are built from this file too.
 */
#ifndef FPGAML_FILTER_H
#define FPGAML_FILTER_H

#ifdef __OPENCL_VERSION__
#define FILTER_SPACE __global
#else
#include "base/bits.h"
#define FILTER_SPACE
#endif

#define MAX_LAYER_SIZE 8
#define MAX_LAYER_CELLS 4096

/* A filter compares the upper halves of 64-bit scores. */
#define BAR_SHIFT 32

/* No bar is further from 0, so that two can be added. No family passes one this high. */
#define HIGHEST_BAR ((1 << 30) - 1)

/* A subset's bars are padded to a multiple of this many, which is a beat of a card's memory. */
#define BARS_PER_BEAT 8

/* What turns an answer into a subset's value less its penalty, for one size of count table. */
typedef struct ValueShift
{
	int64_t offset;
	int64_t per_occupied; /* 0 but for BDeu */
} ValueShift;

typedef struct LayerFilter
{
	/*
	 * For each subset of the layer below, by number and `stride` apart: first per member, the score
	 * that it must beat as a child of one parent more; then the subset's values as parents.
	 */
	FILTER_SPACE int32_t *bars;
	int stride;                            /* 0 for no filter */
	FILTER_SPACE uint8_t *value_for_child; /* per place: which of those values */
	FILTER_SPACE ValueShift *shifts;       /* by the number of cells, up to max_cells */
#ifndef __OPENCL_VERSION__                 /* where doubles are optional */
	double cell_penalty; /* per free parameter, in a bar's units; no more than the true one */
#endif
} LayerFilter;

typedef struct Survivor
{
	uint64_t number;
	int64_t answer[2];
} Survivor;

/*
 * What a family must score, as its subsets have scored that. below[i] is the number of the subset
 * without member i.
 */
static ALWAYS_INLINE int32_t
inherited_bar(const LayerFilter *filter, int size, const uint32_t *below, int child)
{
	int32_t bar = -HIGHEST_BAR;

#pragma GCC unroll 6
	for (int absent = 0; absent < size; absent++)
		if (absent != child)
			bar = GREATER(
				bar,
				filter->bars[(size_t) below[absent] * filter->stride + child - (child > absent)]);
	return bar;
}

/* What a family's parents take from its subset's value. */
static ALWAYS_INLINE int32_t
parents_bar(const LayerFilter *filter, int size, const uint16_t *places, const uint32_t *below,
			int child)
{
	return filter->bars[(size_t) below[child] * filter->stride + size - 1 +
						filter->value_for_child[places[child]]];
}

/* A subset's value less its penalty, in a bar's units. */
static ALWAYS_INLINE int32_t
filter_value(const LayerFilter *filter, uint32_t n_cells, const int64_t answer[2])
{
	ValueShift shift = filter->shifts[n_cells];

	return (int32_t) ((answer[1] + answer[0] * shift.per_occupied + shift.offset) >> BAR_SHIFT);
}

/* A quick first test, for a size of 3 or more: each family is held against two of its subsets. */
static ALWAYS_INLINE bool
may_pass(const LayerFilter *filter, int size, const uint16_t *places, const uint32_t *below,
		 int32_t value)
{
	FILTER_SPACE const int32_t *without[3];
	int32_t least = 2 * HIGHEST_BAR;

	for (int absent = 0; absent < 3; absent++)
		without[absent] = filter->bars + (size_t) below[absent] * filter->stride;
#pragma GCC unroll 6
	for (int child = 0; child < size; child++)
	{
		int one = child == 0 ? 1 : 0, other = child < 2 ? 2 : 1;
		int32_t bar =
			GREATER(without[one][child - (child > one)], without[other][child - (child > other)]);

		least = LESSER(least, bar + parents_bar(filter, size, places, below, child));
	}
	return value > least;
}

/*
 * Whether some family of a subset may beat its own subsets. A device keeps just those that pass
 * this test. The CPU's screen may keep others too.
 */
static ALWAYS_INLINE bool
passes_filter(const LayerFilter *filter, int size, const uint16_t *places, const uint32_t *below,
			  uint32_t n_cells, const int64_t answer[2])
{
	int32_t value = filter_value(filter, n_cells, answer);

	if (!may_pass(filter, size, places, below, value))
		return false;
	for (int child = 0; child < size; child++)
		if (value > inherited_bar(filter, size, below, child) +
						parents_bar(filter, size, places, below, child))
			return true;
	return false;
}

#endif
