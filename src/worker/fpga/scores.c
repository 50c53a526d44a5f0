/* Sends the table, plans a layer, and keeps the crew's runs going until it is scored. */
#include "worker/fpga/scores.h"

#include <string.h>

#include "worker/fpga/stages.h"
#include "worker/fpga/sums.h"

typedef struct Scoring
{
	Plan plan;
	Dealer dealer;
	Sums sums;
	Batch *asked; /* per run */
} Scoring;

LayerLimits
fpga_layer_limits(const Crew *crew, const Table *table)
{
	if (crew->n_units == 0 || table->total_weight >= BIT(FPGA_COUNT_BITS))
		return (LayerLimits){0};
	return (LayerLimits){.max_size = MAX_LAYER_SIZE,
						 .max_sums = FPGA_PRIORS,
						 .max_states = MAX_BITMAP_STATES,
						 .max_planes = MAX_PLACES,
						 .max_cells = MAX_LAYER_CELLS};
}

static void
take_answers(void *context, int run_number, const Beat *answers)
{
	const Scoring *scoring = context;
	const Batch *batch = &scoring->asked[run_number];
	Tile tile;

	for (const RunStage *stage = batch->stages; stage < batch->stages + batch->n_stages; stage++)
	{
		TileStart start = stage->first;

		for (int t = 0; t < stage->n_tiles; t++)
		{
			take_tile(&scoring->plan, &start, &tile);
			answers = sums_take_tile(&scoring->sums, &tile, answers);
		}
	}
	if (batch->stretch.counting)
		add_stretch_counts(&batch->stretch, answers);
}

/* Returns false once there is nothing left to start. */
static bool
start_run(Scoring *scoring)
{
	Crew *crew = scoring->plan.crew;
	Batch *batch = &scoring->asked[crew_next(crew)];
	ScoreNumbers numbers;

	if (!take_batch(&scoring->dealer, batch))
	{
		crew_skip(crew);
		return scoring->dealer.next.cell.size > 0;
	}

	Beat *queries = crew_prepare(crew, batch->n_beats, batch->n_answers);
	size_t n_beats = write_batch(&scoring->dealer, batch, queries, &numbers);

	if (!job_poll(crew->arena.job))
		return false;
	crew_start(crew, numbers.in_order, n_beats, (Receiver){take_answers, scoring});
	return true;
}

static void
fill_chunks(void *context, Beat *beats)
{
	const FpgaScorer *scorer = context;

	chunks_write(scorer->on_card.job, &scorer->chunks, scorer->steps, beats);
}

/* Sends the planes of the query's columns, unless the card has them at the same places. */
static bool
send_chunks(FpgaScorer *scorer, const LayerQuery *query)
{
	Crew *crew = scorer->crew;
	Chunks *chunks = &scorer->chunks;
	size_t columns_bytes = query->n_columns * sizeof(uint16_t);

	if (query->n_columns <= chunks->n_columns &&
		memcmp(query->columns, scorer->columns, columns_bytes) == 0)
		return true;
	crew_release(crew);
	own_counts_forget(&scorer->own, 0);
	arena_close(scorer->on_card);
	memcpy(scorer->columns, query->columns, columns_bytes);
	*chunks = (Chunks){
		.bitmaps = scorer->bitmaps, .columns = scorer->columns, .n_columns = query->n_columns};
	chunks_plan(crew, chunks);
	scorer->steps = chunks_new_steps(scorer->on_card, chunks);

	size_t most_bytes = LESSER(crew->memory, memory_left(scorer->on_card.job) / 2);

	if (scorer->steps && chunks_beats(chunks) <= LESSER(most_bytes / sizeof(Beat), UINT32_MAX) &&
		crew_assign(crew, scorer->on_card, chunks_beats(chunks), fill_chunks, scorer))
		return true;
	chunks->n_columns = 0;
	return false;
}

/* Returns false if the layer does not fit, or the job fails. */
static bool
open_scoring(Arena arena, FpgaScorer *scorer, LayerQuery *query, Scoring *scoring)
{
	Plan *plan = &scoring->plan;
	Dealer *dealer = &scoring->dealer;

	plan->query = query;
	plan->chunks = &scorer->chunks;
	plan->crew = scorer->crew;
	*dealer = (Dealer){.plan = plan, .steps = scorer->steps};
	if (!plan_layer(plan, memory_left(arena.job) / 2) ||
		!sums_open(arena, scorer->table, plan, &scoring->sums))
		return false;
	if (plan->method != COUNTED_APART)
		list_tries(arena, plan, &dealer->tries);
	else if (own_counts_begin_layer(&scorer->own, plan))
		dealer->own = &scorer->own;
	if (!job_ok(arena.job) || !dealer_begin(dealer))
		return false;
	scoring->asked = NEW_UNZEROED(arena, Batch, plan->crew->n_runs);
	return scoring->asked != NULL;
}

bool
fpga_score_layer(FpgaScorer *scorer, LayerQuery *query)
{
	Job *job = scorer->on_card.job;
	Arena scratch = arena_open(job);
	Scoring *scoring = send_chunks(scorer, query) ? NEW(scratch, Scoring) : NULL;
	bool fits = scoring && open_scoring(scratch, scorer, query, scoring);

	if (fits)
	{
		while (start_run(scoring))
			continue;
		crew_finish(scorer->crew);
	}

	/* A stretch may have been taken and never counted. */
	if (!job_ok(job))
		own_counts_forget(&scorer->own, 0);
	arena_close(scratch);
	return !job_recover(job, JOB_OVER_BUDGET) && fits;
}
