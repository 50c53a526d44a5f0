#include "table/sketch.h"

#include <math.h>

#define N_REGISTERS (1 << SKETCH_INDEX_BITS)
#define MAX_RANK (65 - SKETCH_INDEX_BITS)

void
sketch_add(Sketch *sketch, uint64_t key)
{
	uint64_t hash = mix_bits(mix_bits(key) + GOLDEN_RATIO);
	uint8_t *held = &sketch->ranks[hash >> (64 - SKETCH_INDEX_BITS)];
	uint8_t rank = (uint8_t) (lowest_bit(hash | BIT(MAX_RANK - 1)) + 1);

	*held = GREATER(*held, rank);
}

void
sketch_join(Sketch *sketch, const Sketch *other)
{
	for (size_t i = 0; i < N_REGISTERS; i++)
		sketch->ranks[i] = GREATER(sketch->ranks[i], LESSER(other->ranks[i], MAX_RANK));
}

/* What the empty registers, this share of all, add to the harmonic sum. */
static double
empty_register_term(double share)
{
	double sum = share;

	for (int doublings = 0; doublings < 64; doublings++)
	{
		share *= share;
		sum += ldexp(share, doublings);
	}
	return sum;
}

double
sketch_count(const Sketch *sketch)
{
	uint32_t with_rank[MAX_RANK + 1] = {0};
	double sum = 0;

	for (size_t i = 0; i < N_REGISTERS; i++)
		with_rank[sketch->ranks[i]]++;
	for (int rank = MAX_RANK; rank > 0; rank--)
		sum = (sum + with_rank[rank]) / 2;
	sum += N_REGISTERS * empty_register_term((double) with_rank[0] / N_REGISTERS);
	return (double) N_REGISTERS * N_REGISTERS / (2 * M_LN2 * sum);
}
