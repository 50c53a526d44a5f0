/*
 * The filter runs here, while the card scores the next tiles. It reads the bars of all the smaller
 * subsets. Sending those to each unit would cost the host as much as the test does.
 */
#include "worker/fpga/survivors.h"

/* Subsets that differ in their lowest member alone. Places and numbers are those with place 0. */
typedef struct Siblings
{
	uint16_t places[MAX_LAYER_SIZE];
	uint32_t number;
	uint32_t other_cells;

	/* For each member, the subset without it: its number, its bars, and its bar as the parents. */
	uint32_t below[MAX_LAYER_SIZE];
	const int32_t *bars[MAX_LAYER_SIZE];
	const int32_t *parents[MAX_LAYER_SIZE];
} Siblings;

typedef bool (*Passes)(const LayerFilter *filter, int size, const Siblings *siblings, int place,
					   uint32_t n_cells, const int64_t answer[2]);

static ALWAYS_INLINE bool
passes_plainly(const LayerFilter *filter, int size, const Siblings *siblings, int place,
			   uint32_t n_cells, const int64_t answer[2])
{
	Siblings own = *siblings;

	own.places[0] = (uint16_t) place;
	for (int i = 1; i < size; i++)
		own.below[i] += place;
	return passes_filter(filter, size, own.places, own.below, n_cells, answer);
}

#ifdef HAVE_X86_SIMD

_Static_assert(MAX_LAYER_SIZE == 8 && BARS_PER_BEAT == 8, "a vector has a lane for each child");

/* The same, for all children at once. */
TARGET_AVX2 static ALWAYS_INLINE bool
passes_avx2(const LayerFilter *filter, int size, const Siblings *siblings, int place,
			uint32_t n_cells, const int64_t answer[2])
{
	const __m256i children = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
	__m256i inherited = _mm256_set1_epi32(-HIGHEST_BAR), parents = inherited;

#pragma GCC unroll 6
	for (int absent = 0; absent < size; absent++)
	{
		size_t later = absent > 0 ? (size_t) place * filter->stride : 0;
		int32_t parents_bar =
			siblings->parents[absent][absent > 0 ? later : filter->value_for_child[place]];
		__m256i is_absent = _mm256_cmpeq_epi32(children, _mm256_set1_epi32(absent));
		__m256i is_above = _mm256_cmpgt_epi32(children, _mm256_set1_epi32(absent));
		__m256i bars = _mm256_permutevar8x32_epi32(
			_mm256_loadu_si256((const __m256i *) (siblings->bars[absent] + later)),
			_mm256_add_epi32(children, is_above));

		inherited = _mm256_max_epi32(inherited, _mm256_blendv_epi8(bars, inherited, is_absent));
		parents = _mm256_blendv_epi8(parents, _mm256_set1_epi32(parents_bar), is_absent);
	}

	__m256i passes = _mm256_cmpgt_epi32(_mm256_set1_epi32(filter_value(filter, n_cells, answer)),
										_mm256_add_epi32(inherited, parents));

	return (_mm256_movemask_ps(_mm256_castsi256_ps(passes)) & low_bits(size)) != 0;
}

#endif

static ALWAYS_INLINE Siblings
siblings_of(const Plan *plan, const Numbering *numbering, const uint16_t *places, int size)
{
	const LayerFilter *filter = &plan->query->filter;
	Siblings siblings = {.other_cells = 1};

	/* Without one member, those above it move down a position. */
#pragma GCC unroll 6
	for (int i = 1; i < size; i++)
	{
		siblings.places[i] = places[i];
		siblings.below[0] += numbering->parts[places[i]][i - 1];
		siblings.other_cells *= plan->n_states[places[i]];
	}
#pragma GCC unroll 6
	for (uint32_t i = 1, above = siblings.below[0]; i < (uint32_t) size; i++)
	{
		above -= numbering->parts[places[i]][i - 1];
		siblings.below[i] = siblings.number + above;
		siblings.number += numbering->parts[places[i]][i];
	}
#pragma GCC unroll 6
	for (int i = 0; i < size; i++)
	{
		siblings.bars[i] = filter->bars + (size_t) siblings.below[i] * filter->stride;
		siblings.parents[i] =
			siblings.bars[i] + size - 1 + (i > 0 ? filter->value_for_child[places[i]] : 0);
	}
	return siblings;
}

static ALWAYS_INLINE void
filter_head(const Plan *plan, const Numbering *numbering, HeadAnswers of_head, int size,
			Passes passes)
{
	LayerQuery *query = plan->query;
	const LayerFilter filter = query->filter;
	const int tail_size = plan->tail_size;
	const size_t step = 2 * of_head.spacing;
	const int64_t *answer = of_head.answers,
				  *end = answer + step * count_tails(plan, of_head.tails);
	uint16_t places[MAX_LAYER_SIZE] = {0};

	for (int i = 0; i < size; i++)
		places[i] = (uint16_t) (i < tail_size ? i : of_head.head->places[i - tail_size]);
	places[tail_size - 1] = (uint16_t) of_head.tails.first;
	for (; answer < end; next_subset(places, tail_size))
	{
		const Siblings siblings = siblings_of(plan, numbering, places, size);
		const int end_place = tail_size > 1 ? places[1] : of_head.tails.end;

		for (int place = places[0]; place < end_place; place++, answer += step)
			if (passes(&filter, size, &siblings, place,
					   siblings.other_cells * plan->n_states[place], answer) &&
				query->n_survivors++ < query->max_survivors)
				query->survivors[query->n_survivors - 1] =
					(Survivor){.number = siblings.number + place, .answer = {answer[0], answer[1]}};
		places[0] = (uint16_t) (end_place - 1);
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
