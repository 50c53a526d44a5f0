/* A trie begins at a tail's highest column, and its nodes are numbered in the order of a walk. */
#include "worker/fpga/queries.h"

#include <string.h>

#include "count/fixed.h"

#define PRIOR_NUMBER_BITS PASS_FIRST_PRIOR_BITS
#define FLAG(name) ((Instruction) BIT(INSTRUCTION_##name##_LOW))

_Static_assert(FPGA_PRIOR_BEATS == STIRLING_FROM, "the kernel does not climb to Stirling's range");
_Static_assert(PRIOR_VALUE_BITS == TERM_ARGUMENT_BITS, "the kernel's numbers");
_Static_assert(MAX_HEAD < BIT(INSTRUCTION_DEPTH_BITS) &&
				   MAX_BITMAP_STATES <= BIT(COLUMN_PLANES_BITS),
			   "the kernel's fields");

static Instruction
masking(int plane, int depth)
{
	return (Instruction) (TO_FIELD(INSTRUCTION_PLANE, plane) | TO_FIELD(INSTRUCTION_DEPTH, depth));
}

/* A node, and so many levels below it. */
static Instruction *
walk_node(const Plan *plan, int plane, int depth, int n_levels, int n_below, Instruction *next)
{
	*next++ = masking(plane, depth) | FLAG(COUNTS);
	for (int place = 0; place < n_below && n_levels > 0; place++)
		for (int p = plan->first_plane[place]; p < plan->first_plane[place + 1]; p++)
			next = walk_node(plan, p, depth + 1, n_levels - 1, place, next);
	return next;
}

Instruction *
list_trie(Arena arena, const Plan *plan, int n_levels)
{
	int n_columns = most_below(plan);
	Instruction *trie = NEW_UNZEROED(arena, Instruction, trie_nodes(plan, n_levels, n_columns));

	if (trie)
		walk_node(plan, ALL_ROWS_PLANE, 0, n_levels, n_columns, trie);
	return trie;
}

bool
list_tries(Arena arena, const Plan *plan, Tries *tries)
{
	*tries = (Tries){.whole = list_trie(arena, plan, plan->tail_size),
					 .lower = list_trie(arena, plan, plan->tail_size - 1)};
	return job_ok(arena.job);
}

/* A last state has the rows that are in none of its column's planes. */
static Instruction *
write_mask(const Plan *plan, const Cell *cell, Instruction *next)
{
	if (cell->size == 0)
		*next++ = masking(ALL_ROWS_PLANE, 0);
	for (int i = 0; i < LESSER(cell->size, masked_size(plan)); i++)
	{
		int first = plan->first_plane[cell->places[i]];

		if (!is_last_state(plan, cell, i))
			*next++ = masking(first + cell->states[i], i + 1);
		else
			for (int state = 0; state < cell->states[i]; state++)
				*next++ =
					masking(first + state, i + 1) | FLAG(INVERTS) | (state > 0 ? FLAG(NARROWS) : 0);
	}
	next[-1] |= FLAG(HOLDS);
	return next;
}

Instruction *
write_masks(const Plan *plan, const Cell *cells, int n_cells, Instruction *next)
{
	*next++ = masking(ALL_ROWS_PLANE, 0);
	for (int lane = 0; lane < n_cells; lane++)
		next = write_mask(plan, &cells[lane], next);
	for (int lane = n_cells; lane < plan->n_lanes; lane++)
		*next++ = masking(ALL_ROWS_PLANE, 1) | FLAG(INVERTS) | FLAG(HOLDS);
	return next;
}

/* The mask at depth 0 is that of all rows throughout. */
Instruction *
write_walk(const Instruction *trie, size_t first, size_t n_nodes, Instruction *next)
{
	int n_above = GREATER((int) FROM_FIELD(INSTRUCTION_DEPTH, (Beat) trie[first]) - 1, 0);

	for (size_t node = first, depth = n_above; depth > 0; node--)
		if (FROM_FIELD(INSTRUCTION_DEPTH, (Beat) trie[node]) == depth)
			next[--depth] = trie[node] & ~FLAG(COUNTS);
	memcpy(next + n_above, trie + first, n_nodes * sizeof(Instruction));
	return next + n_above + n_nodes;
}

Instruction *
write_counting(const Plan *plan, const Tries *tries, const Tile *tile, Instruction *next)
{
	next = write_masks(plan, tile->lanes, tile->n_lanes, next);
	next = write_walk(tries->lower, 0, margin_nodes(plan, tile->tails), next);
	return write_walk(tries->whole, trie_nodes(plan, plan->tail_size, tile->tails.first),
					  top_nodes(plan, tile->tails), next);
}

Beat *
end_instructions(Beat *header, Instruction *end, Beat *stage)
{
	size_t count = end - (Instruction *) (header + 1), n_beats = counting_beats(count) - 1;

	memset(end, 0, (n_beats * INSTRUCTIONS_PER_BEAT - count) * sizeof(Instruction));
	*stage |= TO_FIELD(STAGE_INSTRUCTIONS, count);
	return begin_section(header, FPGA_TO_INSTRUCTIONS, n_beats) + n_beats;
}

/*
 * Spread priors follow from the tail's cells, so from the kinds of its columns. Those never fall,
 * so with its position added to each they are a subset, whose number is that of the prior.
 */
static Beat
column_beat(const Plan *plan, int place)
{
	bool is_spread = plan->query->terms.kind == TERM_SPREAD;
	int kind = is_spread ? kind_of_place(plan, place) : 0;
	uint64_t parts = 0;

	for (int p = 0; p < plan->tail_size; p++)
		parts |= count_subsets_of(kind + p, p + 1) << p * PRIOR_NUMBER_BITS;
	return TO_FIELD(COLUMN_FIRST_PLANE, plan->first_plane[place]) |
		   TO_FIELD(COLUMN_PLANES, plan->n_states[place] - 1) | TO_FIELD(COLUMN_PRIORS, parts);
}

/* The kernel adds nodes' numbers modulo a power of two, so those of a split trie may wrap. */
static Beat
offsets_beat(const Plan *plan, int place, int state)
{
	Beat offsets = 0;

	for (int depth = 0; depth < plan->tail_size; depth++)
		offsets |= (Beat) (node_offset(plan, plan->tail_size - depth, place, state) &
						   low_bits(FPGA_NODE_BITS))
				   << depth * FPGA_NODE_BITS;
	return offsets;
}

Beat *
write_columns(const Plan *plan, Beat *next)
{
	int n_below = most_below(plan);

	next = begin_section(next, FPGA_TO_COLUMNS, n_below);
	for (int place = 0; place < n_below; place++)
		*next++ = column_beat(plan, place);
	next = begin_section(next, FPGA_TO_OFFSETS, plan->first_plane[n_below]);
	*next++ = 0;
	for (int place = 0; place < n_below; place++)
		for (int state = 0; state < plan->n_states[place] - 1; state++)
			*next++ = offsets_beat(plan, place, state);
	return next;
}

static Beat *
write_prior(const Terms *terms, uint64_t prior, Beat *next)
{
	bool is_entropy = terms->kind == TERM_ENTROPY;
	int64_t at_one = is_entropy ? 0 : fixed_log_gamma(BIT(terms->scale) + prior, terms->scale);

	for (int count = 0; count < FPGA_PRIOR_BEATS; count++)
	{
		int64_t term = count == 0   ? -at_one
					   : is_entropy ? entropy_term(count, terms->scale)
									: gamma_term(count, prior, at_one, terms->scale);

		*next++ = TO_FIELD(PRIOR_VALUE, prior) | TO_FIELD(PRIOR_TERM, (uint64_t) term);
	}
	return next;
}

/* In the order that column_beat() numbers them. */
static Beat *
write_spread_priors(const Plan *plan, uint64_t divisor, Beat *next)
{
	const Terms *terms = &plan->query->terms;
	uint16_t kinds[FPGA_MAX_TAIL] = {0, 1, 2, 3, 4};
	int place_of_kind[MAX_BITMAP_STATES] = {0};

	for (int place = 0; place < most_below(plan); place++)
		place_of_kind[kind_of_place(plan, place)] = place;
	for (int i = 0; i < plan->n_head_priors; i++, next_subset(kinds, plan->tail_size))
	{
		uint64_t n_cells = divisor;

		for (int p = 0; p < plan->tail_size; p++)
			n_cells *= plan->n_states[place_of_kind[kinds[p] - p]];
		next = write_prior(terms, terms->priors[0] / n_cells, next);
	}
	return next;
}

Beat *
write_priors(const Plan *plan, const uint64_t *divisors, int n_divisors, Beat *next)
{
	const Terms *terms = &plan->query->terms;

	next = begin_section(next, FPGA_TO_PRIORS,
						 (size_t) n_divisors * plan->n_head_priors * FPGA_PRIOR_BEATS);
	for (int d = 0; d < n_divisors && terms->kind == TERM_SPREAD; d++)
		next = write_spread_priors(plan, divisors[d], next);
	for (int s = 0; s < terms->n_sums && terms->kind != TERM_SPREAD; s++)
		next = write_prior(terms, terms->kind == TERM_GAMMA ? terms->priors[s] : 0, next);
	return next;
}
