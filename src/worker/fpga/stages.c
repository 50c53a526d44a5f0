/* A run's queries are the sections of each stage in turn, and then the rows that were sorted. */
#include "worker/fpga/stages.h"

static Beat *
write_passes(const Plan *plan, const Batch *batch, const RunStage *stage, Beat *next)
{
	int n_sums = plan->query->terms.n_sums;
	TileStart start = stage->first;
	size_t root = 0;
	Tile tile;

	next = begin_section(next, FPGA_TO_PASSES, (size_t) stage->n_tiles * n_sums);
	for (int t = 0; t < stage->n_tiles; t++, root += nodes_of(plan, tile.tails))
	{
		take_tile(plan, &start, &tile);

		size_t top_root = root + margin_nodes(plan, tile.tails) -
						  trie_nodes(plan, plan->tail_size, tile.tails.first);
		int first_prior = find_divisor(plan, batch, &tile) * plan->n_head_priors;

		for (int s = 0; s < n_sums; s++)
			*next++ = TO_FIELD(PASS_ROOT, root) |
					  TO_FIELD(PASS_TOP_ROOT, top_root & low_bits(FPGA_NODE_BITS)) |
					  TO_FIELD(PASS_FIRST_TOP, tile.tails.first) |
					  TO_FIELD(PASS_COLUMNS, tile.tails.end) |
					  TO_FIELD(PASS_TAIL, plan->tail_size) | TO_FIELD(PASS_ENDS, tile.ends) |
					  TO_FIELD(PASS_FIRST_PRIOR, first_prior + s);
	}
	return next;
}

static Beat *
write_instructions(const Dealer *dealer, const RunStage *stage, Beat *header, Beat *described)
{
	Instruction *next = (Instruction *) (header + 1);
	TileStart start = stage->first;
	Tile tile;

	for (int t = 0; t < stage->n_tiles; t++)
	{
		take_tile(dealer->plan, &start, &tile);
		next = write_counting(dealer->plan, &dealer->tries, &tile, next);
	}
	*described |= TO_FIELD(STAGE_CHUNKS, stage->rows.n_chunks) |
				  TO_FIELD(STAGE_CHUNK_BEATS, stage->rows.chunk_beats);
	return end_instructions(header, next, described);
}

static Beat *
write_nodes(const Dealer *dealer, const RunStage *stage, Beat *headers)
{
	const Plan *plan = dealer->plan;
	size_t group_beats = 1 + stage->n_nodes;
	Beat *nodes = headers + 1;
	TileStart start = stage->first;
	Tile tile;

	for (size_t g = 0; g < n_groups(plan); g++)
		begin_section(headers + g * group_beats, FPGA_TO_NODES + (int) g, stage->n_nodes);
	for (int t = 0; t < stage->n_tiles; t++, nodes += nodes_of(plan, tile.tails))
	{
		take_tile(plan, &start, &tile);
		write_tile_nodes(dealer->own->present, &tile, nodes, group_beats);
	}
	return headers + n_groups(plan) * group_beats;
}

/* These two return the end of the stage's sections, which begin with its own at `header`. */
static Beat *
write_scoring_stage(const Dealer *dealer, const Batch *batch, const RunStage *stage, Beat *header)
{
	const Plan *plan = dealer->plan;
	Beat *described = begin_section(header, FPGA_TO_STAGE, 1), *next = described + 1;

	*described = TO_FIELD(STAGE_PASSES, stage->n_tiles * plan->query->terms.n_sums);
	if (stage == batch->stages)
		next = write_columns(plan, write_priors(plan, batch->divisors, batch->n_divisors, next));
	next = write_passes(plan, batch, stage, next);
	return dealer->own ? write_nodes(dealer, stage, next)
					   : write_instructions(dealer, stage, next, described);
}

static Beat *
write_counting_stage(const Dealer *dealer, const Stretch *stretch, Beat *header)
{
	size_t chunk_beats = dealer->plan->chunks->chunk_beats;
	Beat *described = begin_section(header, FPGA_TO_STAGE, 1);
	Instruction *end = write_stretch(stretch, (Instruction *) (described + 2));

	*described = TO_FIELD(STAGE_FIRST_BEAT, stretch->first_chunk * chunk_beats) |
				 TO_FIELD(STAGE_CHUNKS, stretch->n_chunks) |
				 TO_FIELD(STAGE_CHUNK_BEATS, chunk_beats);
	return end_instructions(described + 1, end, described);
}

size_t
write_batch(const Dealer *dealer, const Batch *batch, Beat *queries, ScoreNumbers *numbers)
{
	const Plan *plan = dealer->plan;
	const int n_stages = batch->n_stages + (batch->stretch.counting != NULL);
	const int prior_bits = bit_length(GREATER(batch->n_divisors, 1) * plan->n_head_priors - 1);
	Beat *starts[MAX_STAGES + 2] = {queries}, *rows = NULL;

	for (int s = 0; s < n_stages; s++)
		starts[s + 1] = s < batch->n_stages
							? write_scoring_stage(dealer, batch, &batch->stages[s], starts[s])
							: write_counting_stage(dealer, &batch->stretch, starts[s]);
	for (int s = 1; s < n_stages; s++)
		starts[s - 1][1] |= TO_FIELD(STAGE_NEXT_BEATS, starts[s + 1] - starts[s]);

	Beat *end = starts[n_stages];

	for (int s = 0; s < n_stages && plan->method == OVER_SORTED_ROWS; s++)
	{
		const RunStage *stage = &batch->stages[s];

		if (needs_own_rows(plan, batch, s, &stage->first.cell))
		{
			rows = end;
			chunks_write(plan->crew->arena.job, &stage->rows, dealer->steps, rows);
			end += chunks_beats(&stage->rows);
		}
		starts[s][1] |=
			TO_FIELD(STAGE_HAS_OWN_ROWS, 1) | TO_FIELD(STAGE_FIRST_BEAT, rows - queries);
	}
	*numbers = (ScoreNumbers){
		.n_query_beats = (uint32_t) (starts[1] - queries),
		.term_bits =
			batch->n_stages > 0 ? lowest_bit(plan->crew->sizes[SIZE_TERMS]) - prior_bits : 0,
		.scale = plan->query->terms.scale,
		.is_entropy = plan->query->terms.kind == TERM_ENTROPY};
	return end - queries;
}
