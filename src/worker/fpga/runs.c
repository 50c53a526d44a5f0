/* Runs get shorter as the work runs out, so that all units end at about the same time. */
#include "worker/fpga/runs.h"

#include <math.h>

#include "worker/fpga/sums.h"

/* A stage waits for its first chunk, so it should count for longer than that takes to load. */
#define LEAST_STAGE_LOADS 2

/* A run over sorted rows may have so many times the usual answers, which spares sorting again. */
#define SORTED_RUN_BUFFERS 3

/* A stage's own section, and the headers of its passes and instructions. */
#define STAGE_BEATS 5

/* What a tile with these tails adds to a stage. */
static size_t
tile_beats(const Plan *plan, size_t n_nodes)
{
	return plan->query->terms.n_sums + (plan->method == COUNTED_APART
											? (1 + n_nodes) * n_groups(plan)
											: counting_beats(n_nodes + plan->max_masking));
}

bool
dealer_begin(Dealer *dealer)
{
	const Plan *plan = dealer->plan;
	Tails all = all_tails(plan, most_below(plan));
	size_t tile_nodes = LESSER(nodes_of(plan, all), node_capacity(plan));
	size_t tile_sums = LESSER(count_tails(plan, all), tile_nodes) * most_tile_heads(plan);
	bool is_sorted = plan->method == OVER_SORTED_ROWS;
	double row_beats = is_sorted ? most_chunks(plan) * (double) plan->chunks->chunk_beats : 0;
	double usual_beats = USUAL_BUFFER_BEATS * (is_sorted ? SORTED_RUN_BUFFERS : 1);

	dealer->next = first_tile(plan);
	dealer->cycles_left = plan->scoring_cycles;
	dealer->max_beats = MAX_SHARED_BEATS + STAGE_BEATS + (size_t) row_beats +
						GREATER(tile_beats(plan, tile_nodes),
								(size_t) fmin(plan->scoring_cycles, USUAL_BUFFER_BEATS));
	dealer->max_answers = GREATER(tile_sums * plan->query->terms.n_sums,
								  (size_t) fmin(2 * plan->n_answers, usual_beats));

	/* A stretch comes on top of a run's tiles. */
	size_t n_counted = dealer->own ? node_capacity(plan) : 0;

	return crew_afford(plan->crew, dealer->max_beats + STAGE_BEATS + counting_beats(n_counted),
					   dealer->max_answers + n_counted * n_groups(plan));
}

int
find_divisor(const Plan *plan, const Batch *batch, const Tile *tile)
{
	uint64_t divisor = prior_divisor(plan, &tile->lanes[0]);
	int d = 0;

	while (d < batch->n_divisors && batch->divisors[d] != divisor)
		d++;
	return d;
}

/* What it adds to a run. Its scoring overlaps the next round or stage, but not a load of nodes. */
static double
stage_cycles(const Plan *plan, const RunStage *stage)
{
	double chunk_beats = (double) stage->rows.chunk_beats;

	if (plan->method == COUNTED_APART)
		return (double) (stage->n_nodes * n_groups(plan)) + stage->scoring_cycles;
	return chunk_beats +
		   fmax(fmax(stage->counting_cycles, chunk_beats) * (double) stage->rows.n_chunks,
				stage->scoring_cycles);
}

static bool
has_room_for(const Plan *plan, const RunStage *stage, const Tile *tile, double run_cycles)
{
	size_t n_instructions =
		stage->n_nodes + nodes_of(plan, tile->tails) + (stage->n_tiles + 1) * plan->max_masking;
	bool is_long = stage->n_nodes >= LEAST_STAGE_LOADS * stage->rows.chunk_beats &&
				   stage_cycles(plan, stage) * STAGES_PER_RUN >= run_cycles;

	return !is_long && have_same_rows(plan, &stage->first.cell, &tile->lanes[0]) &&
		   n_instructions <= node_capacity(plan) &&
		   (!stage->rows.is_sorted ||
			stage->n_answers + tile_answers(plan, tile) <= node_capacity(plan)) &&
		   (stage->n_tiles + 1) * plan->query->terms.n_sums <= FPGA_PASSES;
}

bool
needs_own_rows(const Plan *plan, const Batch *batch, int stage, const Cell *head)
{
	return plan->method == OVER_SORTED_ROWS &&
		   (stage == 0 || !have_same_rows(plan, &batch->stages[stage - 1].first.cell, head));
}

static RunStage
new_stage(const Dealer *dealer, const Batch *batch)
{
	const Plan *plan = dealer->plan;
	const Cell *head = &dealer->next.cell;
	RunStage stage = {.first = dealer->next,
					  .rows = batch->n_stages > 0 ? batch->stages[batch->n_stages - 1].rows
												  : *plan->chunks};

	if (needs_own_rows(plan, batch, batch->n_stages, head))
	{
		stage.rows.n_columns = head->places[head->size - 1];
		stage.rows.is_sorted = true;
		chunks_plan(plan->crew, &stage.rows);
	}
	return stage;
}

/* The plan has made sure that the first tile fits. */
static bool
add_tile(const Dealer *dealer, Batch *batch, const Tile *tile, double run_cycles)
{
	const Plan *plan = dealer->plan;
	const int last = batch->n_stages - 1, divisor = find_divisor(plan, batch, tile);
	const bool joins = last >= 0 && has_room_for(plan, &batch->stages[last], tile,
												 batch->ends_in_stretch ? INFINITY : run_cycles);
	RunStage stage = joins ? batch->stages[last] : new_stage(dealer, batch);
	int n_rounds = stage.rows.is_sorted ? plan->n_states[stage.rows.n_columns] : 1;
	double cycles = batch->cycles - (joins ? stage_cycles(plan, &stage) : 0);
	size_t n_answers = batch->n_answers + tile_answers(plan, tile);
	size_t n_beats = batch->n_beats + tile_beats(plan, nodes_of(plan, tile->tails));

	if (!joins)
		n_beats += STAGE_BEATS + (needs_own_rows(plan, batch, last + 1, &tile->lanes[0])
									  ? chunks_beats(&stage.rows)
									  : 0);
	stage.n_tiles++;
	stage.n_nodes += nodes_of(plan, tile->tails);
	stage.counting_cycles += counting_cycles(plan, tile->tails);
	stage.n_answers += tile_answers(plan, tile);
	stage.scoring_cycles += scoring_cycles(plan, tile->tails) * n_rounds;
	cycles += stage_cycles(plan, &stage);

	/* Rows that the host has sorted are used up, as far as the hard limits allow. */
	bool goes_on = stage.rows.is_sorted && !needs_own_rows(plan, batch, last + 1, &tile->lanes[0]);
	bool is_enough = cycles > run_cycles || n_answers > USUAL_BUFFER_BEATS ||
					 (!stage.rows.is_sorted && n_beats > USUAL_BUFFER_BEATS);
	double stretch_cycles = (double) (batch->stretch.n_instructions * batch->stretch.n_chunks);
	bool fits = cycles + stretch_cycles <= (double) plan->crew->run_cycles &&
				n_beats <= dealer->max_beats && n_answers <= dealer->max_answers &&
				last + !joins < MAX_STAGES && (divisor + 1) * plan->n_head_priors <= FPGA_PRIORS;

	if (last >= 0 && (!fits || (is_enough && !goes_on)))
		return false;
	batch->n_stages += !joins;
	batch->stages[batch->n_stages - 1] = stage;
	batch->n_beats = n_beats;
	batch->n_answers = n_answers;
	batch->cycles = cycles;
	batch->divisors[divisor] = prior_divisor(plan, &tile->lanes[0]);
	batch->n_divisors = GREATER(batch->n_divisors, divisor + 1);
	return true;
}

/* A unit that has had less than the others catches up. */
static double
next_run_cycles(const Dealer *dealer, int unit)
{
	const Crew *crew = dealer->plan->crew;
	double mean = (dealer->plan->scoring_cycles - dealer->cycles_left) / crew->n_units;

	return crew_share_of(crew, dealer->cycles_left, dealer->plan->scoring_cycles) +
		   2 * (mean - dealer->dealt[unit]);
}

static void
take_tiles(Dealer *dealer, Batch *batch, double run_cycles)
{
	Tile tile;

	for (TileStart after = dealer->next; after.cell.size > 0; dealer->next = after)
	{
		take_tile(dealer->plan, &after, &tile);
		if ((dealer->own && !counting_serves(dealer->own->present, &tile)) ||
			!add_tile(dealer, batch, &tile, run_cycles))
			break;
	}
}

/* The tiles whose counts are back, and a stretch to count while those are scored. */
static void
take_apart(Dealer *dealer, Batch *batch, double run_cycles)
{
	const Plan *plan = dealer->plan;
	const OwnCounts *own = dealer->own;
	bool counts_ahead = !counting_has_stretch(own->present) && counting_has_stretch(own->ahead);

	/* Counts must be back before they can be scored, so their runs are short from the start. */
	if (counting_has_stretch(own->present))
		batch->stretch = counting_take_stretch(own->present,
											   crew_share_of(plan->crew, 0, plan->counting_cycles));
	batch->ends_in_stretch = counts_ahead || batch->stretch.counting;
	take_tiles(dealer, batch, run_cycles);

	double idle_cycles =
		batch->n_stages > 0 ? batch->stages[batch->n_stages - 1].scoring_cycles : 0;

	if (counts_ahead && idle_cycles > (double) chunks_beats(plan->chunks) / 2)
		batch->stretch = counting_take_stretch(own->ahead, idle_cycles);
	if (batch->stretch.counting)
	{
		batch->n_beats += STAGE_BEATS + counting_beats(batch->stretch.n_instructions);
		batch->n_answers += batch->stretch.n_nodes * n_groups(plan);
	}
}

bool
take_batch(Dealer *dealer, Batch *batch)
{
	const Plan *plan = dealer->plan;
	const int unit = (int) (plan->crew->runs[plan->crew->next].unit - plan->crew->units);
	double run_cycles = next_run_cycles(dealer, unit);

	*batch = (Batch){.n_beats = MAX_SHARED_BEATS};
	if (dealer->own)
		take_apart(dealer, batch, run_cycles);
	else
		take_tiles(dealer, batch, fmax(run_cycles, 2.0 * (double) chunks_beats(plan->chunks)));
	dealer->cycles_left -= batch->cycles;
	dealer->dealt[unit] += batch->cycles;
	return batch->n_answers > 0;
}
