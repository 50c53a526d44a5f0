/*
 * The filter runs here, while the card scores the next tiles. It reads the bars of all the smaller
 * subsets, for which the chip has no memory left. See docs/fpga.md.
 */
#include "worker/fpga/survivors.h"

/* The subsets that differ only in their lowest pair, which have consecutive numbers. */
typedef struct Block
{
	uint16_t places[MAX_LAYER_SIZE];
	uint32_t first_number;
	uint32_t other_cells;

	/*
	 * For each member, the subset without it, for the first pair: its number, its bars, and its bar
	 * as the parents. Without a member of the pair, that is for the other one at place 0.
	 */
	uint32_t below[MAX_LAYER_SIZE];
	const int32_t *bars[MAX_LAYER_SIZE];
	const int32_t *parents[MAX_LAYER_SIZE];
} Block;

typedef struct Pair
{
	size_t places[2];
	size_t number;
} Pair;

typedef bool (*Passes)(const LayerFilter *filter, int size, const Block *block, Pair pair,
					   uint32_t n_cells, const int64_t answer[2]);

/* How far the subset without this member lies past the block's first. */
static ALWAYS_INLINE size_t
step_below(Pair pair, int absent)
{
	return absent < 2 ? pair.places[1 - absent] : pair.number;
}

static ALWAYS_INLINE bool
passes_plainly(const LayerFilter *filter, int size, const Block *block, Pair pair, uint32_t n_cells,
			   const int64_t answer[2])
{
	Block own = *block;

	own.places[0] = (uint16_t) pair.places[0];
	own.places[1] = (uint16_t) pair.places[1];
	for (int i = 0; i < size; i++)
		own.below[i] += (uint32_t) step_below(pair, i);
	return passes_filter(filter, size, own.places, own.below, n_cells, answer);
}

#ifdef HAVE_X86_SIMD

_Static_assert(MAX_LAYER_SIZE == 8 && BARS_PER_BEAT == 8, "a vector has a lane for each child");

/* The same, for all children at once. */
TARGET_AVX2 static ALWAYS_INLINE bool
passes_avx2(const LayerFilter *filter, int size, const Block *block, Pair pair, uint32_t n_cells,
			const int64_t answer[2])
{
	const __m256i children = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
	__m256i inherited = _mm256_set1_epi32(-HIGHEST_BAR), parents = inherited;

#pragma GCC unroll 6
	for (int absent = 0; absent < size; absent++)
	{
		size_t later = step_below(pair, absent) * filter->stride;
		size_t value = absent < 2 ? filter->value_for_child[pair.places[absent]] : 0;
		int32_t parents_bar = block->parents[absent][later + value];
		__m256i is_absent = _mm256_cmpeq_epi32(children, _mm256_set1_epi32(absent));
		__m256i is_above = _mm256_cmpgt_epi32(children, _mm256_set1_epi32(absent));
		__m256i bars = _mm256_permutevar8x32_epi32(
			_mm256_loadu_si256((const __m256i *) (block->bars[absent] + later)),
			_mm256_add_epi32(children, is_above));

		inherited = _mm256_max_epi32(inherited, _mm256_blendv_epi8(bars, inherited, is_absent));
		parents = _mm256_blendv_epi8(parents, _mm256_set1_epi32(parents_bar), is_absent);
	}

	__m256i passes = _mm256_cmpgt_epi32(_mm256_set1_epi32(filter_value(filter, n_cells, answer)),
										_mm256_add_epi32(inherited, parents));

	return (_mm256_movemask_ps(_mm256_castsi256_ps(passes)) & low_bits(size)) != 0;
}

#endif

static ALWAYS_INLINE Block
block_of(const Plan *plan, const Numbering *numbering, const uint16_t *places, int size)
{
	const LayerFilter *filter = &plan->query->filter;
	Block block = {.other_cells = 1};

	/* Without one member, those above it move down a position. */
#pragma GCC unroll 6
	for (int i = 2; i < size; i++)
	{
		block.places[i] = places[i];
		block.below[0] += numbering->parts[places[i]][i - 1];
		block.other_cells *= plan->n_states[places[i]];
	}
	block.below[1] = block.below[0];
#pragma GCC unroll 6
	for (uint32_t i = 2, above = block.below[0]; i < (uint32_t) size; i++)
	{
		above -= numbering->parts[places[i]][i - 1];
		block.below[i] = block.first_number + above;
		block.first_number += numbering->parts[places[i]][i];
	}
#pragma GCC unroll 6
	for (int i = 0; i < size; i++)
	{
		block.bars[i] = filter->bars + (size_t) block.below[i] * filter->stride;
		block.parents[i] =
			block.bars[i] + size - 1 + (i < 2 ? 0 : filter->value_for_child[places[i]]);
	}
	return block;
}

static ALWAYS_INLINE void
filter_head(const Plan *plan, const Numbering *numbering, HeadAnswers of_head, int size,
			Passes passes)
{
	LayerQuery *query = plan->query;
	const LayerFilter filter = query->filter;
	const int tail_size = plan->tail_size;
	const int64_t *answer = of_head.answers;
	uint16_t places[MAX_LAYER_SIZE] = {0};

	for (int i = 0; i < size; i++)
		places[i] = (uint16_t) (i < tail_size ? i : of_head.head->places[i - tail_size]);
	places[tail_size - 1] = (uint16_t) of_head.tails.first;
	for (size_t n_left = count_tails(plan, of_head.tails); n_left > 0;)
	{
		const Block block = block_of(plan, numbering, places, size);
		Pair pair = {.places = {places[0], places[1]},
					 .number = numbering->parts[places[1]][1] + places[0]};
		const size_t end = LESSER(numbering->parts[places[2]][1], pair.number + n_left);

		for (n_left -= end - pair.number; pair.number < end; pair.number++)
		{
			uint32_t n_cells =
				block.other_cells * plan->n_states[pair.places[0]] * plan->n_states[pair.places[1]];

			if (passes(&filter, size, &block, pair, n_cells, answer) &&
				query->n_survivors++ < query->max_survivors)
				query->survivors[query->n_survivors - 1] = (Survivor){
					.number = block.first_number + pair.number, .answer = {answer[0], answer[1]}};
			answer += 2 * of_head.spacing;

			/* Without a branch, which could not be foreseen. */
			size_t carries = ++pair.places[0] == pair.places[1];

			pair.places[0] &= carries - 1;
			pair.places[1] += carries;
		}
		places[0] = (uint16_t) (places[2] - 2);
		places[1] = (uint16_t) (places[2] - 1);
		next_subset(places, size);
	}
}

/* The usual sizes get loops of a fixed length. */
static ALWAYS_INLINE void
filter_head_by(const Plan *plan, const Numbering *numbering, HeadAnswers of_head, Passes passes)
{
	int size = plan->query->size;

	if (size == 4)
		filter_head(plan, numbering, of_head, 4, passes);
	else if (size == 5)
		filter_head(plan, numbering, of_head, 5, passes);
	else if (size == 6)
		filter_head(plan, numbering, of_head, 6, passes);
	else
		filter_head(plan, numbering, of_head, size, passes);
}

#ifdef HAVE_X86_SIMD
TARGET_AVX2 static void
filter_head_avx2(const Plan *plan, const Numbering *numbering, HeadAnswers of_head)
{
	filter_head_by(plan, numbering, of_head, passes_avx2);
}
#endif

void
keep_survivors(const Plan *plan, const Numbering *numbering, HeadAnswers of_head)
{
#ifdef HAVE_X86_SIMD
	if (plan->crew->arena.job->simd >= SIMD_AVX2)
	{
		filter_head_avx2(plan, numbering, of_head);
		return;
	}
#endif
	filter_head_by(plan, numbering, of_head, passes_plainly);
}
