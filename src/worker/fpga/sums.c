/*
 * The subsets of one head have consecutive numbers, in the order of their tails. A head whose cells
 * lie in several tiles has a part of its sums from each.
 */
#include "worker/fpga/sums.h"

#include "worker/fpga/survivors.h"

_Static_assert(SUM_OCCUPIED_LOW == 0 && SUM_TERMS_LOW == 64,
			   "a sum's beat is laid out as an answer");

bool
sums_open(Arena arena, const Table *table, const Plan *plan, Sums *sums)
{
	const LayerQuery *query = plan->query;
	size_t n_kept = count_tails(plan, all_tails(plan, most_below(plan)));

	*sums = (Sums){.plan = plan};
	if (query->filter.stride > 0)
		sums->unfiltered = NEW_UNZEROED(arena, int64_t, 2 * n_kept);
	return numbering_open(arena, table, query, &sums->numbering);
}

/* Where those of the head with these tails begin. */
static int64_t *
answers_of(const Sums *sums, const Cell *head, Tails tails)
{
	const Plan *plan = sums->plan;
	const LayerQuery *query = plan->query;
	size_t number = (size_t) plan->n_subsets[plan->tail_size][tails.first];

	if (sums->unfiltered)
		return sums->unfiltered + 2 * number;
	for (int i = 0; i < head->size; i++)
		number += sums->numbering.parts[head->places[i]][plan->tail_size + i];
	return query->answers + number * (query->terms.n_sums + 1);
}

static bool
is_first_cell(const Cell *cell)
{
	for (int i = 0; i < cell->size; i++)
		if (cell->states[i] != 0)
			return false;
	return true;
}

/* Beats come by sum, then by tail, then by head. `first` is the first of this lane's head. */
static void
add_head_sums(const Sums *sums, const Tile *tile, int lane, const Beat *first,
			  int64_t *restrict answers)
{
	const int n_sums = sums->plan->query->terms.n_sums;
	const size_t n_tails = count_tails(sums->plan, tails_of_lane(tile, lane));
	const size_t n_heads = count_bits(tile->ends);
	const size_t pass_beats = count_tails(sums->plan, tile->tails) * n_heads;
	const bool adds = !is_first_cell(&tile->lanes[lane]);

	for (size_t tail = 0; tail < n_tails; tail++, first += n_heads, answers += n_sums + 1)
	{
		answers[0] = (adds ? answers[0] : 0) + (int64_t) FROM_FIELD(SUM_OCCUPIED, *first);
		for (int s = 0; s < n_sums; s++)
			answers[1 + s] = (adds ? answers[1 + s] : 0) +
							 (int64_t) FROM_FIELD(SUM_TERMS, first[s * pass_beats]);
	}
}

/* The head has the lanes from `first_lane` to `last_lane`, and its first beat is `first`. */
static void
take_head(const Sums *sums, const Tile *tile, int first_lane, int last_lane, const Beat *first)
{
	const Cell *head = &tile->lanes[last_lane];
	const bool is_filtered = sums->unfiltered && is_last_cell(sums->plan, head);
	HeadAnswers of_head = {.head = head,
						   .tails = tails_of_lane(tile, first_lane),
						   .answers = (const int64_t *) first,
						   .spacing = count_bits(tile->ends)};

	/* A head that lies in one tile is filtered where it is. */
	if (!is_filtered || !is_first_cell(&tile->lanes[first_lane]))
	{
		int64_t *answers = answers_of(sums, head, of_head.tails);

		add_head_sums(sums, tile, first_lane, first, answers);
		of_head.answers = answers;
		of_head.spacing = 1;
	}
	if (is_filtered)
		keep_survivors(sums->plan, &sums->numbering, of_head);
}

const Beat *
sums_take_tile(const Sums *sums, const Tile *tile, const Beat *beats)
{
	int first_lane = 0, n_heads = 0;

	FOR_EACH_BIT(last_lane, tile->ends)
	{
		take_head(sums, tile, first_lane, last_lane, beats + n_heads++);
		first_lane = last_lane + 1;
	}
	return beats + tile_answers(sums->plan, tile);
}
