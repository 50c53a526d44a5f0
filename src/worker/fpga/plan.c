/*
 * A longer tail saves counting, since its columns' last states follow by subtraction. A shorter one
 * has a smaller trie, and leaves fewer lanes idle. Sorting and counting apart save counting too,
 * at the host's expense. Each choice is costed in the card's cycles, and the least wins.
 */
#include "worker/fpga/plan.h"

#include <math.h>

/* What the host takes, with its transfers, in the time of the card's cycles. */
#define ANSWER_CYCLES 1.0
#define TILE_CYCLES 500
#define CROSSING_CYCLES 0.5 /* for a lane's node that is counted apart */
#define SENDING_CYCLES 0.6  /* for a beat of sorted rows */
#define CYCLES_PER_NS 0.3

/* Of two that work side by side, the quicker still adds this share of its time. */
#define EXPOSED_SHARE 0.2

static void
describe_columns(Plan *plan)
{
	const LayerQuery *query = plan->query;

	plan->first_plane[0] = ALL_ROWS_PLANE + 1;
	for (int place = 0; place < query->n_columns; place++)
	{
		int n_planes = (int) bitmaps_planes_of(plan->chunks->bitmaps, query->columns[place]);

		plan->n_states[place] = n_planes + 1;
		plan->first_plane[place + 1] = plan->first_plane[place] + n_planes;
	}
	for (int n = 0; n <= query->n_columns; n++)
		plan->n_nodes[0][n] = plan->n_cells[0][n] = plan->n_subsets[0][n] = 1;
	for (int m = 1; m <= MAX_LAYER_SIZE; m++)
	{
		double *nodes = plan->n_nodes[m], *cells = plan->n_cells[m], *subsets = plan->n_subsets[m];

		nodes[0] = 1;
		cells[0] = subsets[0] = 0;
		for (int n = 0; n < query->n_columns; n++)
		{
			nodes[n + 1] = nodes[n] + (plan->n_states[n] - 1) * plan->n_nodes[m - 1][n];
			cells[n + 1] = cells[n] + plan->n_states[n] * plan->n_cells[m - 1][n];
			subsets[n + 1] = subsets[n] + plan->n_subsets[m - 1][n];
		}
	}
}

int
kind_of_place(const Plan *plan, int place)
{
	int kind = 0;

	for (int p = 1; p <= place; p++)
		kind += plan->n_states[p] != plan->n_states[p - 1];
	return kind;
}

double
counting_cycles(const Plan *plan, Tails tails)
{
	return (double) nodes_of(plan, tails) + 1 + plan->n_lanes * masked_size(plan);
}

double
scoring_cycles(const Plan *plan, Tails tails)
{
	const double *n_cells = plan->n_cells[plan->tail_size];

	return plan->query->terms.n_sums *
		   fmax((n_cells[tails.end] - n_cells[tails.first]) * plan->cell_cycles,
				(double) count_tails(plan, tails) * plan->tail_cycles);
}

static double
most_rounds(const Plan *plan)
{
	return plan->method == OVER_SORTED_ROWS ? plan->n_states[plan->query->n_columns - 1] : 1;
}

/* In each round, the rows of each power may end in a chunk that is not full. */
double
most_chunks(const Plan *plan)
{
	const RowSet *rows = &plan->chunks->bitmaps->rows;
	double n_chunks = (double) plan->chunks->n_chunks;

	return n_chunks +
		   (most_rounds(plan) - 1) * fmin(n_chunks, rows->powers ? bit_length(rows->weight) : 1);
}

/* Of a run for just these tails, if nothing in it overlapped. */
static double
lone_run_cycles(const Plan *plan, Tails tails)
{
	double loading = (double) plan->chunks->chunk_beats;

	if (plan->method == COUNTED_APART)
		return scoring_cycles(plan, tails) + (double) (nodes_of(plan, tails) * n_groups(plan));
	return scoring_cycles(plan, tails) * most_rounds(plan) +
		   fmax(counting_cycles(plan, tails), loading) * most_chunks(plan);
}

double
parts_needed(const Plan *plan, Tails tails)
{
	Tails last = {.first = tails.end - 1, .end = tails.end};
	double capacity = (double) node_capacity(plan);
	double room = capacity - (double) (plan->max_masking + margin_nodes(plan, last));
	double n_kept = plan->method == OVER_SORTED_ROWS
						? (double) (count_tails(plan, tails) * most_tile_heads(plan)) *
							  plan->query->terms.n_sums
						: 0;
	double n_runs = lone_run_cycles(plan, tails) / (double) plan->crew->run_cycles;

	/* No run is shorter than that for a tail of one column that is counted apart. */
	if (plan->method == COUNTED_APART && plan->tail_size == 1)
		n_runs = fmin(n_runs, tails.end - tails.first);
	return ceil(
		fmax(fmax((double) top_nodes(plan, tails) / fmax(room, 0), n_kept / capacity), n_runs));
}

/* Sets what follows from these two. Returns whether the kernel holds the largest part. */
static bool
split_subsets(Plan *plan, Method method, int tail_size)
{
	const LayerQuery *query = plan->query;

	plan->method = method;
	plan->tail_size = tail_size;
	plan->head_size = query->size - tail_size;

	int n_below = most_below(plan), n_kinds = kind_of_place(plan, n_below - 1) + 1;
	int n_head_planes = plan->first_plane[query->n_columns] - plan->first_plane[n_below];
	int median_states = plan->n_states[query->n_columns / 2];
	double stride = 1, typical_count = (double) plan->chunks->bitmaps->rows.weight;
	Tails last = {.first = n_below - 1, .end = n_below};

	for (int place = n_below - tail_size + 1; place < n_below; place++)
		stride *= plan->n_states[place];
	for (int i = 0; i < query->size; i++)
		typical_count /= median_states;
	plan->n_head_priors = query->terms.kind == TERM_SPREAD
							  ? (int) count_subsets_of(n_kinds + tail_size - 1, tail_size)
							  : query->terms.n_sums;
	plan->cell_cycles =
		typical_count * plan->n_head_priors < plan->crew->sizes[SIZE_TERMS] ? 1 : FPGA_GROUP_LANES;
	plan->tail_cycles = plan->n_lanes / 2;
	for (int place = tail_size; place < query->n_columns; place++)
		if (plan->n_states[place] % 2 != 0)
			plan->tail_cycles = plan->n_lanes;
	plan->max_masking = method == COUNTED_APART ? 0 : 1 + plan->n_lanes * n_head_planes;

	return masked_size(plan) > 0 && stride <= FPGA_MAX_STRIDE &&
		   plan->n_head_priors <= FPGA_PRIORS && parts_needed(plan, last) == 1;
}

/* What all heads among the first so many columns add up to. */
typedef struct Totals
{
	double counting; /* cycles for each chunk */
	double scoring;
	double answers;
	double n_tiles;
	double own_counting; /* likewise, if they are counted apart */
} Totals;

/* Adds a column at a time to the heads, from the highest on. It begins so many tiles more. */
static Totals
add_up_tiles(const Plan *plan, int n_columns)
{
	const int size = masked_size(plan);
	double cells[MAX_HEAD + 1] = {1}, own_cells[MAX_HEAD + 1] = {1};
	double n_own_tiles = 0;
	Totals totals = {0};

	for (int place = n_columns - 1; place >= plan->tail_size; place--)
	{
		for (int m = size; m > 0; m--)
		{
			cells[m] += plan->n_states[place] * cells[m - 1];
			own_cells[m] += (plan->n_states[place] - 1) * own_cells[m - 1];
		}
		if (cells[size] == 0)
			continue;

		Tails tails = all_tails(plan, place);
		double added = ceil(cells[size] / plan->n_lanes) - totals.n_tiles;
		double own_added = ceil(own_cells[size] / plan->n_lanes) - n_own_tiles;
		double n_tile_heads =
			ceil(plan->n_lanes / cells[size] * plan->n_subsets[size][n_columns - place]);
		double repeated_margins =
			(parts_needed(plan, tails) - 1) * plan->n_nodes[plan->tail_size - 1][place] / 2;

		totals.counting += added * (counting_cycles(plan, tails) + repeated_margins);
		totals.scoring += added * scoring_cycles(plan, tails);
		totals.answers +=
			added * (double) count_tails(plan, tails) * n_tile_heads * plan->query->terms.n_sums;
		totals.own_counting += own_added * counting_cycles(plan, tails);
		totals.n_tiles += added;
		n_own_tiles += own_added;
	}
	return totals;
}

static double
side_by_side(double one, double other)
{
	return fmax(one, other) + EXPOSED_SHARE * fmin(one, other);
}

/* Each of these three sets the plan's cycles and answers, and returns what else the host must do.
 */
static double
cost_all_rows(Plan *plan)
{
	Totals totals = add_up_tiles(plan, plan->query->n_columns);
	double loading = (double) plan->chunks->chunk_beats * plan->crew->n_units;

	plan->scoring_cycles = side_by_side(
		fmax(totals.counting, loading) * (double) plan->chunks->n_chunks, totals.scoring);
	plan->n_answers = totals.answers;
	return totals.n_tiles * TILE_CYCLES;
}

static double
cost_sorted_rows(Plan *plan)
{
	const Chunks *all = plan->chunks;
	const RowSet *rows = &all->bitmaps->rows;
	double gathering = bit_kernels(plan->crew->arena.job->simd).gather_ns * CYCLES_PER_NS;

	/* Each power that many rows have takes a chunk of its own in each round. */
	double n_powers = rows->powers ? bit_length(rows->weight / rows->n_bits) + 1 : 1;
	double on_host = 0;

	for (int place = plan->query->size - 1; place < plan->query->n_columns; place++)
	{
		Totals totals = add_up_tiles(plan, place);
		double n_states = plan->n_states[place], n_planes = plan->first_plane[place];
		double chunk_beats = (double) all->plane_beats * (1 + n_planes);
		double n_chunks = n_states * fmax(ceil((double) all->n_chunks / n_states),
										  fmin(n_powers, (double) all->n_chunks));
		double counting = chunk_beats + fmax(totals.counting, chunk_beats) * n_chunks;

		plan->scoring_cycles += side_by_side(counting, n_states * totals.scoring);
		plan->n_answers += totals.answers;
		on_host += n_states * (double) rows->n_words * n_planes * gathering +
				   n_chunks * chunk_beats * SENDING_CYCLES + totals.n_tiles * TILE_CYCLES;
	}
	return on_host;
}

static double
cost_counting_apart(Plan *plan)
{
	Totals totals = add_up_tiles(plan, plan->query->n_columns);

	plan->counting_cycles = fmax(totals.own_counting, (double) plan->chunks->chunk_beats) *
							(double) plan->chunks->n_chunks;
	plan->scoring_cycles = totals.scoring + totals.counting * (double) n_groups(plan);
	plan->n_answers = totals.answers;
	return (totals.counting + totals.own_counting) * plan->n_lanes * CROSSING_CYCLES +
		   totals.n_tiles * TILE_CYCLES;
}

/* Sets the plan's cycles and answers, and returns the cycles from its start to its end. */
static double
cost_plan(Plan *plan)
{
	plan->scoring_cycles = plan->counting_cycles = plan->n_answers = 0;

	double on_host = plan->method == OVER_ALL_ROWS      ? cost_all_rows(plan)
					 : plan->method == OVER_SORTED_ROWS ? cost_sorted_rows(plan)
														: cost_counting_apart(plan);

	return side_by_side(side_by_side(plan->counting_cycles, plan->scoring_cycles) /
							plan->crew->n_units,
						on_host + plan->n_answers * ANSWER_CYCLES);
}

/* The trie's instructions; and the counts and own cells, or a run's sorted rows. */
static double
host_bytes(const Plan *plan)
{
	int size = plan->query->size, n_columns = plan->query->n_columns;
	double bytes = plan->n_nodes[plan->tail_size][n_columns] * FPGA_INSTRUCTION_BITS / 8;

	for (int m = 0; m <= size && plan->method == COUNTED_APART; m++)
		bytes += plan->n_nodes[m][n_columns] *
				 (sizeof(uint32_t) + (m == plan->head_size) * sizeof(Cell));
	if (plan->method == OVER_SORTED_ROWS)
		bytes += most_chunks(plan) * (double) (plan->chunks->chunk_beats * sizeof(Beat));
	return bytes;
}

bool
plan_layer(Plan *plan, size_t memory)
{
	double least = INFINITY;
	Method best_method = OVER_ALL_ROWS;
	int best_tail = 0;

	plan->n_lanes = (int) plan->crew->sizes[SIZE_LANES];
	describe_columns(plan);
	for (int tail = 1; tail < plan->query->size && tail <= FPGA_MAX_TAIL; tail++)
		for (Method method = 0; method < N_METHODS; method++)
		{
			if (!split_subsets(plan, method, tail) || host_bytes(plan) > (double) memory)
				continue;

			double cost = cost_plan(plan);

			if (cost < least)
			{
				least = cost;
				best_method = method;
				best_tail = tail;
			}
		}
	if (best_tail == 0)
		return false;
	split_subsets(plan, best_method, best_tail);
	cost_plan(plan);
	return true;
}
