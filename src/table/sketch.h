/*
 * Counts distinct values in fixed memory, whatever their order: HyperLogLog with Ertl's estimator
 * (arXiv 1702.01284). The standard error is 0.2%. The server's own sketch stops at 0.4%, too
 * coarse to tell a unique column from one that is 99% distinct.
 */
#ifndef FPGAML_SKETCH_H
#define FPGAML_SKETCH_H

#include "base/bits.h"

#define SKETCH_INDEX_BITS 18

typedef struct Sketch
{
	uint8_t ranks[1 << SKETCH_INDEX_BITS];
} Sketch;

extern void sketch_add(Sketch *sketch, uint64_t key);
extern void sketch_join(Sketch *sketch, const Sketch *other);
extern double sketch_count(const Sketch *sketch);

#endif
