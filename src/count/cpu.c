/*
 * The CPU backend: sends each subset to the cheaper of two ways to count it. Of a layer with a
 * filter, it counts only the subsets that pass the screen.
 */
#include <math.h>

#include "base/threads.h"
#include "count/by_bitmaps.h"
#include "count/by_rows.h"
#include "count/screen.h"

/* A task's queries share work, but their trie should stay in the cache. */
#define MAX_TASK_QUERIES 4096

/* Room for more would take memory from a layer's filter, and so many make a search hopeless. */
#define MAX_SURVIVORS ((size_t) 1 << 20)
#define SURVIVORS_PER_BATCH ((size_t) 16384)

/* So that a thread with an easy task takes over some of the rest. */
#define TASKS_PER_THREAD 4

/* About the least working space with which bitmaps can be counted. */
#define BITMAP_COUNTER_BYTES ((size_t) 1 << 20)

/* What the budget of work assumes of any machine; between AVX2's and AVX-512's. */
#define NOMINAL_PAIR_NS 0.06

typedef struct CpuBackend
{
	Backend backend;
	Arena arena;
	TermCache terms;
	Bitmaps bitmaps;
	bool bitmaps_fit;
	void *layer_memory;
} CpuBackend;

/* One thread's. */
typedef struct CountingSpace
{
	Query *queries;
	BitmapCounter *by_bitmaps;
	RowCounter *by_rows;
} CountingSpace;

typedef struct Counting
{
	const SubsetBatch *batch;
	const TermTable **tables; /* for TERM_SPREAD one per subset, else one per sum */
	bool *by_rows;            /* per subset */
	bool any_by_bitmaps;
	const Bitmaps *bitmaps;
	BitKernels kernels;
	uint64_t max_cells_by_rows;
	size_t task_queries;
	CountingSpace spaces[MAX_THREADS];
} Counting;

/*
 * Nominal nanoseconds, fitted to measurements: a start, a step per row that is slower once the
 * histogram outgrows the cache, and the collecting of the cells or else of the rows.
 */
static double
cost_by_rows(const Table *table, uint64_t cells)
{
	double rows = (double) table->n_rows;

	return 40 + rows * (cells < 65536 ? 1.1 : 3) + LESSER((double) cells * 0.6, rows * 1.5);
}

/*
 * Likewise: a popcount per pair of the last two columns' planes, over the words of each leaf, and
 * each leaf's table. A leaf is a cell of the other columns. Gathering leaves the rows about three
 * times their size, and pads each leaf.
 */
static double
cost_by_bitmaps(const CpuBackend *cpu, const uint16_t *columns, int size, uint64_t cells,
				double pair_ns)
{
	const Table *table = cpu->backend.table;

	if (!cpu->bitmaps_fit || size > MAX_BITMAP_SUBSET)
		return INFINITY;
	for (int i = 0; i < size; i++)
		if (table->columns[columns[i]].n_states > MAX_BITMAP_STATES)
			return INFINITY;
	if (size < MIN_BITMAP_SUBSET)
		return 10 + (double) (cells * cpu->bitmaps.rows.n_words) * pair_ns;

	double first = table->columns[columns[size - 2]].n_states;
	double second = table->columns[columns[size - 1]].n_states;
	double n_leaves = LESSER((double) cells / (first * second), (double) table->n_rows);
	double n_words =
		(double) cpu->bitmaps.rows.n_words * (size > 2 ? 3 : 1) + n_leaves * VECTOR_WORDS;

	return 10 + (first - 1) * (second - 1) * (n_words * pair_ns + n_leaves * 0.5) +
		   n_leaves * (first * second * 0.6 + 1);
}

static double
subset_cost(const Backend *backend, const uint16_t *columns, int size)
{
	uint64_t cells = subset_cells(backend->table, columns, size);
	double by_bitmaps =
		cost_by_bitmaps((const CpuBackend *) backend, columns, size, cells, NOMINAL_PAIR_NS);

	return fmin(size < MIN_BITMAP_SUBSET ? INFINITY : by_bitmaps,
				cost_by_rows(backend->table, cells));
}

static bool
same_states(const Table *table, const uint16_t *a, const uint16_t *b, int size)
{
	while (size-- > 0)
		if (table->columns[a[size]].n_states != table->columns[b[size]].n_states)
			return false;
	return true;
}

/* Finds each subset's route and terms. Returns how long the batch should take. */
static double
plan_batch(CpuBackend *cpu, Counting *counting)
{
	const SubsetBatch *batch = counting->batch;
	const Table *table = cpu->backend.table;
	const Terms *terms = &batch->terms;
	const TermTable *spread = NULL;
	double pair_ns = counting->kernels.pair_ns, total = 0, cost = 0;
	bool by_rows = false;

	/* Where a device scores the rest, the CPU gets only single columns, which have few cells. */
	uint64_t n_cells = batch->size < 2 ? table_count_states(table) : UINT64_MAX;

	for (int s = 0; s < terms->n_sums && terms->kind != TERM_SPREAD; s++)
		counting->tables[s] = terms_table(
			&cpu->terms, terms, terms->kind == TERM_GAMMA ? terms->priors[s] : 0, n_cells);
	for (size_t i = 0; i < batch->count; i++)
	{
		const uint16_t *columns = batch_subset(batch, i);

		if (i == 0 || !same_states(table, columns, columns - batch->size, batch->size))
		{
			uint64_t cells = subset_cells(table, columns, batch->size);
			double by_bitmaps = cost_by_bitmaps(cpu, columns, batch->size, cells, pair_ns);

			cost = fmin(cost_by_rows(table, cells), by_bitmaps);
			by_rows = cost < by_bitmaps;
			counting->any_by_bitmaps |= !by_rows;
			if (by_rows)
				counting->max_cells_by_rows = GREATER(counting->max_cells_by_rows, cells);
			if (terms->kind == TERM_SPREAD)
				spread = terms_table(&cpu->terms, terms, terms->priors[0] / cells, n_cells);
		}
		if (spread)
			counting->tables[i] =
				batch->spread_over ? terms_table(&cpu->terms, terms,
												 terms->priors[0] / batch->spread_over[i], n_cells)
								   : spread;
		counting->by_rows[i] = by_rows;
		total += cost;
	}
	return total;
}

/* A subset of one column, or of none: each plane is a cell, and the other rows are the last. */
static void
count_planes(const Counting *counting, const Query *query)
{
	const Bitmaps *bitmaps = counting->bitmaps;
	uint32_t n_planes =
		counting->batch->size > 0 ? bitmaps_planes_of(bitmaps, query->columns[0]) : 0;
	PlanePair pairs[MAX_BITMAP_STATES + PAIRS_AT_ONCE] = {0};
	uint64_t counts[MAX_BITMAP_STATES + PAIRS_AT_ONCE];

	for (uint32_t p = 0; p < n_planes; p++)
		pairs[p].first = pairs[p].second = bitmaps->first_plane[query->columns[0]] + p;
	counting->kernels.count_pairs(&bitmaps->rows, pairs, round_up(n_planes, PAIRS_AT_ONCE), counts);
	counts[n_planes] = bitmaps->rows.weight;
	for (uint32_t p = 0; p < n_planes; p++)
		counts[n_planes] -= counts[p];
	terms_add(query, counting->batch->terms.n_sums, counts, n_planes + 1);
}

static void
count_subsets(void *context, size_t task, int thread)
{
	const Counting *counting = context;
	const SubsetBatch *batch = counting->batch;
	const CountingSpace *space = &counting->spaces[thread];
	size_t start = task * counting->task_queries;
	size_t end = LESSER(start + counting->task_queries, batch->count), n_by_bitmaps = 0;

	memset(batch_answer(batch, start), 0,
		   (end - start) * (batch->terms.n_sums + 1) * sizeof(int64_t));
	for (size_t i = start; i < end; i++)
	{
		Query query = {.columns = batch_subset(batch, i),
					   .answer = batch_answer(batch, i),
					   .tables = counting->tables + (batch->terms.kind == TERM_SPREAD ? i : 0)};

		if (counting->by_rows[i])
			count_by_rows(space->by_rows, &query, batch->terms.n_sums);
		else if (batch->size < MIN_BITMAP_SUBSET)
			count_planes(counting, &query);
		else
			space->queries[n_by_bitmaps++] = query;
	}
	if (n_by_bitmaps > 0)
		count_by_bitmaps(space->by_bitmaps, space->queries, n_by_bitmaps, batch->terms.n_sums);
}

/* Returns the number of threads that it has made room for. */
static int
open_spaces(CpuBackend *cpu, Arena scratch, Counting *counting, double nanoseconds)
{
	const Table *table = cpu->backend.table;
	const SubsetBatch *batch = counting->batch;
	BitmapCounterSize size = {.subset_size = batch->size,
							  .max_queries = LESSER(batch->count, MAX_TASK_QUERIES)};
	size_t bytes_each = size.max_queries * sizeof(Query);
	bool needs_counter = counting->any_by_bitmaps && batch->size >= MIN_BITMAP_SUBSET;

	if (needs_counter)
		bytes_each += bitmap_counter_bytes(table, &cpu->bitmaps, size);
	if (counting->max_cells_by_rows > 0)
		bytes_each += row_counter_bytes(table, counting->max_cells_by_rows);

	int n_threads = threads_for(scratch.job, nanoseconds, bytes_each);
	size_t left = memory_left(scratch.job) / n_threads;

	if (batch->size > 2 && left > bytes_each)
		size.spare_bytes = LESSER(bitmaps_bytes(&cpu->bitmaps) * 4, (left - bytes_each) / 4);
	counting->task_queries =
		n_threads == 1 ? size.max_queries
					   : LESSER(divide_up(batch->count, (size_t) n_threads * TASKS_PER_THREAD),
								size.max_queries);
	for (int w = 0; w < n_threads; w++)
	{
		CountingSpace *space = &counting->spaces[w];

		space->queries = NEW_UNZEROED(scratch, Query, size.max_queries);
		if (needs_counter)
			space->by_bitmaps = bitmap_counter_open(scratch, table, &cpu->bitmaps, size);
		if (counting->max_cells_by_rows > 0)
			space->by_rows =
				row_counter_open(scratch, table, batch->size, counting->max_cells_by_rows);
	}
	return n_threads;
}

const Bitmaps *
cpu_backend_bitmaps(Backend *backend)
{
	CpuBackend *cpu = (CpuBackend *) backend;
	Bitmaps filled = cpu->bitmaps;

	if (cpu->bitmaps_fit && !filled.rows.planes &&
		bitmaps_fill(cpu->arena, backend->table, &filled))
		cpu->bitmaps = filled;
	return cpu->bitmaps.rows.planes ? &cpu->bitmaps : NULL;
}

static bool
score_subsets(Backend *backend, const SubsetBatch *batch)
{
	CpuBackend *cpu = (CpuBackend *) backend;
	Arena scratch = arena_open(backend->job);
	Counting counting = {.batch = batch, .kernels = bit_kernels(backend->job->simd)};

	if (batch->count == 0)
		return job_ok(backend->job);
	counting.tables = NEW_UNZEROED(scratch, const TermTable *,
								   batch->terms.kind == TERM_SPREAD ? batch->count
																	: (size_t) batch->terms.n_sums);
	counting.by_rows = NEW_UNZEROED(scratch, bool, batch->count);
	if (!counting.by_rows)
		return arena_close(scratch);

	double nanoseconds = plan_batch(cpu, &counting);

	backend->n_subsets += batch->size > 1 ? batch->count : 0;
	if (counting.any_by_bitmaps)
		counting.bitmaps = cpu_backend_bitmaps(backend);

	int n_threads = open_spaces(cpu, scratch, &counting, nanoseconds);

	parallel_for(backend->job, n_threads, divide_up(batch->count, counting.task_queries),
				 count_subsets, &counting);
	return arena_close(scratch);
}

static bool
open_layer(Backend *backend, LayerQuery *query, double wanted_share)
{
	CpuBackend *cpu = (CpuBackend *) backend;

	query->max_survivors = LESSER(query->max_survivors, MAX_SURVIVORS);
	if (!screen_pays(query, wanted_share) || !cpu_backend_bitmaps(backend) ||
		!layer_fit_limits(query, backend->table, &backend->layer_limits) ||
		!screen_fits(backend->job, backend->table, &cpu->bitmaps, query))
		return false;
	cpu->layer_memory = NEW_UNZEROED(cpu->arena, char, layer_bytes(query));
	if (cpu->layer_memory)
		layer_place_arrays(query, cpu->layer_memory);
	return cpu->layer_memory != NULL;
}

/* The screen finds the survivors, and batches give their answers. */
static bool
score_layer(Backend *backend, LayerQuery *query)
{
	if (!screen_layer(backend->job, backend->table, &((CpuBackend *) backend)->bitmaps, query) ||
		query->n_survivors > query->max_survivors)
		return job_ok(backend->job);

	Arena scratch = arena_open(backend->job);
	uint16_t *columns = NEW_UNZEROED(scratch, uint16_t, SURVIVORS_PER_BATCH * query->size);
	SubsetBatch batch = {.terms = query->terms,
						 .size = query->size,
						 .columns = columns,
						 .answers = NEW_UNZEROED(scratch, int64_t, SURVIVORS_PER_BATCH * 2)};
	Numbering numbering;

	backend->n_subsets += count_subsets_of(query->n_columns, query->size) - query->n_survivors;
	numbering_open(scratch, backend->table, query, &numbering);
	for (size_t done = 0; done < query->n_survivors && job_ok(backend->job); done += batch.count)
	{
		Survivor *survivors = query->survivors + done;

		batch.count = LESSER(query->n_survivors - done, SURVIVORS_PER_BATCH);
		for (size_t i = 0; i < batch.count; i++)
			columns_of_number(&numbering, query, survivors[i].number, columns + i * query->size);
		if (score_subsets(backend, &batch))
			for (size_t i = 0; i < batch.count; i++)
				memcpy(survivors[i].answer, batch_answer(&batch, i), sizeof(survivors[i].answer));
	}
	return arena_close(scratch);
}

static void
close_layer(Backend *backend, LayerQuery *query)
{
	CpuBackend *cpu = (CpuBackend *) backend;

	arena_free(cpu->arena, cpu->layer_memory);
}

Backend *
cpu_backend_open(Arena arena, const Table *table)
{
	CpuBackend *cpu = NEW(arena, CpuBackend);

	if (!cpu || !bitmaps_plan(arena, table, &cpu->bitmaps))
		return NULL;
	cpu->backend = (Backend){.name = "cpu",
							 .job = arena.job,
							 .table = table,
							 .score_subsets = score_subsets,
							 .subset_cost = subset_cost,
							 .layer_limits = screen_limits(table),
							 .open_layer = open_layer,
							 .score_layer = score_layer,
							 .close_layer = close_layer};
	cpu->arena = arena;
	cpu->terms = (TermCache){.arena = arena, .largest_count = table->total_weight};

	cpu->bitmaps_fit =
		cpu->bitmaps.n_planes > 0 &&
		bitmaps_peak_bytes(&cpu->bitmaps) + BITMAP_COUNTER_BYTES < memory_left(arena.job) / 2;
	return &cpu->backend;
}
