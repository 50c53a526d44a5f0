/* The inner loops of the searches, for each set of vector instructions. */
#ifndef FPGAML_SEARCH_KERNELS_H
#define FPGAML_SEARCH_KERNELS_H

#include "base/bits.h"
#include "base/simd.h"

#define STRIPE_WORDS 8
#define STRIPE_CHOICES ((size_t) STRIPE_WORDS * 64)
#define CHUNK_BITS 4
#define CHUNK_VALUES ((size_t) 1 << CHUNK_BITS)
#define N_LANES 64

/* A variable's candidates, best first, with a bit for each parent's slot. */
typedef struct Choices
{
	uint32_t count;
	uint64_t *masks;
	int64_t *gains;
	uint32_t *origins; /* their places among the candidates */
	uint64_t used;     /* by any mask */
	int n_slots;
	uint16_t slots[64];

	/*
	 * An index, for long lists. For each stripe of choices, each chunk of slots and each subset of
	 * the chunk, a bitmap has the choices that use no other slot of that chunk.
	 */
	int n_chunks;
	uint64_t *stripes;
	uint64_t *common; /* per stripe, the slots that all its choices use */
} Choices;

typedef struct SearchKernels
{
	uint32_t (*next_fitting)(const Choices *choices, uint64_t allowed, uint32_t start);

	/*
	 * Raises best[lane] to value + added, for each of `lanes`. `values` has the lanes of `present`
	 * side by side, and `lanes` is a subset of those.
	 */
	void (*relax)(int64_t best[N_LANES], const int64_t *values, uint64_t present, uint64_t lanes,
				  int64_t added);
} SearchKernels;

extern SearchKernels search_kernels(SimdLevel level);

#endif
