/* Whole layers: a device's answers for them, and the lattice's use of those. */
#include "harness.h"

#include <float.h>

#include "count/screen_kernels.h"
#include "device/device.h"
#include "score/lattice.h"

/* Scores layers as count/layer.h defines them, one subset at a time. */
typedef struct PlainBackend
{
	Backend backend;
	Backend *cpu;
	Arena arrays;
	size_t n_dropped;
} PlainBackend;

/* Steps to the subset with the next number. */
static void
next_places(uint16_t *places, int size)
{
	int i = 0;

	for (; i + 1 < size && places[i] + 1 == places[i + 1]; i++)
		places[i] = (uint16_t) i;
	places[i]++;
}

static bool
passes_plainly(const LayerQuery *query, const uint16_t *places, uint64_t n_cells,
			   const int64_t *answer)
{
	uint32_t below[MAX_LAYER_SIZE] = {0};

	for (int absent = 0; absent < query->size; absent++)
		for (int i = 0; i < query->size; i++)
			if (i != absent)
				below[absent] += (uint32_t) count_subsets_of(places[i], i + (i < absent));
	return passes_filter(&query->filter, query->size, places, below, (uint32_t) n_cells, answer);
}

static bool
score_layer_plainly(Backend *backend, LayerQuery *query)
{
	PlainBackend *plain = (PlainBackend *) backend;
	uint16_t places[MAX_LAYER_SIZE] = {0, 1, 2, 3, 4, 5, 6, 7}, columns[MAX_LAYER_SIZE];
	int64_t answer[2];
	SubsetBatch one = {query->terms, query->size, 1, columns, answer};

	query->n_survivors = 0;
	for (uint64_t number = 0; places[query->size - 1] < query->n_columns; number++)
	{
		for (int i = 0; i < query->size; i++)
			columns[i] = query->columns[places[i]];
		if (query->filter.stride == 0)
			one.answers = query->answers + number * (query->terms.n_sums + 1);
		if (!plain->cpu->score_subsets(plain->cpu, &one))
			return false;
		if (query->filter.stride > 0)
		{
			if (!passes_plainly(query, places, subset_cells(backend->table, columns, query->size),
								answer))
				plain->n_dropped++;
			else if (query->n_survivors++ < query->max_survivors)
				query->survivors[query->n_survivors - 1] =
					(Survivor){number, {answer[0], answer[1]}};
		}
		next_places(places, query->size);
	}
	return true;
}

static bool
open_layer_plainly(Backend *backend, LayerQuery *query, double wanted_share)
{
	void *memory = arena_alloc(((PlainBackend *) backend)->arrays, layer_bytes(query), 1);

	if (memory)
		layer_place_arrays(query, memory);
	return memory != NULL;
}

static void
close_layer_plainly(Backend *backend, LayerQuery *query)
{
	arena_close(((PlainBackend *) backend)->arrays);
}

static bool
score_subsets_plainly(Backend *backend, const SubsetBatch *batch)
{
	Backend *cpu = ((PlainBackend *) backend)->cpu;

	return cpu->score_subsets(cpu, batch);
}

/* The CPU, but for its screen. */
static Backend *
open_batch_backend(Test *test, const Table *table)
{
	Backend *cpu = checked(cpu_backend_open(test->arena, table));

	cpu->layer_limits = (LayerLimits){0};
	return cpu;
}

static PlainBackend *
open_plain_backend(Test *test, const Table *table)
{
	PlainBackend *plain = ARRAY(PlainBackend, 1);

	*plain = (PlainBackend){.backend = {.job = test->job,
										.table = table,
										.score_subsets = score_subsets_plainly,
										.layer_limits = {.max_size = MAX_LAYER_SIZE,
														 .max_sums = 64,
														 .max_states = draw(test, 3, 6),
														 .max_planes = draw(test, 8, 60),
														 .max_cells = 1 << draw(test, 7, 12)},
										.open_layer = open_layer_plainly,
										.score_layer = score_layer_plainly,
										.close_layer = close_layer_plainly},
							.cpu = open_batch_backend(test, table),
							.arrays = arena_open(test->job)};
	return plain;
}

/* A device under test, or else the plain backend. */
static Backend *
or_plain_backend(Test *test, Backend *backend)
{
	bool is_device = backend->find_core != NULL;

	return is_device && backend->layer_limits.max_size > 0
			   ? backend
			   : &open_plain_backend(test, backend->table)->backend;
}

static bool
add_to_digest(void *digest, Family family, Score fit, int64_t gain)
{
	uint64_t parts[] = {family.child, family_mask(family), (uint64_t) fit, gain};

	for (int i = 0; i < 4; i++)
		*(uint64_t *) digest = mix_bits(*(uint64_t *) digest + parts[i]);
	return true;
}

/* Of the listed families, in their order. The same seed gives the same score and rules. */
static uint64_t
digest_listing(Test seeded, Backend *backend, ScoreKind kind, int max_parents, bool prune)
{
	Test *test = &seeded;
	int n = backend->table->n_columns;
	uint64_t digest = 0;
	Scorer scorer;
	ArcRules rules;
	Gains gains;
	LatticeRequest request = {&gains, max_parents, prune, {add_to_digest, &digest}};

	CHECK(scorer_open(test->arena, backend, kind, (double[]){1, 1e-9, 900}[draw(test, 0, 2)],
					  &scorer));
	scorer.arc_fee = (Score) (draw(test, 0, 3) == 0) << scorer.terms.scale;
	CHECK(arc_rules_open(test->arena, n, &rules));
	for (int i = draw(test, -2 * n, n); i > 0; i--)
	{
		int child = draw(test, 1, n - 1);

		*arc_rule(&rules, draw(test, 0, child - 1), child) = i % 4 ? ARC_FORBIDDEN : ARC_REQUIRED;
	}
	CHECK(gains_open(test->arena, &scorer, &rules, request.sink, &gains));

	Lattice *lattice = checked(lattice_open(test->arena, &request));

	while (!lattice_is_complete(lattice))
		CHECK(lattice_advance(lattice));
	return digest;
}

static const ScoreKind lattice_scores[] = {SCORE_BIC, SCORE_AIC,  SCORE_LOGLIK,
										   SCORE_K2,  SCORE_BDEU, SCORE_QNML};

TEST(listing_from_whole_layers_is_the_same, 240)
{
	ScoreKind kind = lattice_scores[test->round % 6];
	Sample *sample =
		draw_sample(test, (SampleShape){draw(test, 3, 12), 1 << draw(test, 1, 9), 6,
										draw(test, 0, 1) * (kind == SCORE_QNML ? 4 : 20)});
	Backend *whole = or_plain_backend(test, open_backend(test, &sample->table));
	Backend *cpu = open_batch_backend(test, &sample->table);
	int max_parents = draw(test, 1, 4);
	bool prune = draw(test, 0, 7) > 0;

	/* With little memory a batch is one task, so that even these layers take several. */
	if (!whole->is_named && test->round % 5 == 0)
		test->job->memory_limit = test->job->memory_used + BIT(22);
	CHECK(digest_listing(*test, whole, kind, max_parents, prune) ==
		  digest_listing(*test, cpu, kind, max_parents, prune));
}

/* Under the likelihood nearly all pass, and the layer is asked for again without a filter. */
TEST(filter_drops_most_of_a_last_layer, 6)
{
	ScoreKind kind = lattice_scores[test->round];
	Sample *sample = draw_sample(test, (SampleShape){20, 400, 2});
	PlainBackend *plain = open_plain_backend(test, &sample->table);

	for (int c = 0; c < sample->n_columns; c++)
	{
		sample->n_states[c] = 2;
		for (int row = 0; row < sample->n_rows; row++)
			sample->cells[row * sample->n_columns + c] = draw(test, 0, 1);
	}
	pack_sample(test, sample);
	plain->backend.layer_limits.max_planes = sample->n_columns;
	CHECK(digest_listing(*test, &plain->backend, kind, 3, true) ==
		  digest_listing(*test, plain->cpu, kind, 3, true));
	CHECK(kind == SCORE_LOGLIK || plain->n_dropped > count_subsets_of(sample->n_columns, 4) / 2);
}

static bool (*score_on_cpu)(Backend *backend, LayerQuery *query);
static double screened_share;

static bool
note_screened_share(Backend *backend, LayerQuery *query)
{
	bool is_scored = score_on_cpu(backend, query);

	screened_share =
		1 - (double) query->n_survivors / (double) count_subsets_of(query->n_columns, query->size);
	return is_scored;
}

/* Returns the share of the last layer that the screen dropped. */
static double
check_screen(Test *test, const Sample *sample, ScoreKind kind, int max_parents)
{
	Backend *cpu = checked(cpu_backend_open(test->arena, &sample->table));

	score_on_cpu = cpu->score_layer;
	cpu->score_layer = note_screened_share;
	screened_share = 0;
	CHECK(digest_listing(*test, cpu, kind, max_parents, true) ==
		  digest_listing(*test, open_batch_backend(test, &sample->table), kind, max_parents, true));
	return screened_share;
}

TEST(screen_changes_no_listing, 180)
{
	ScoreKind kind = lattice_scores[test->round % 6];
	int max_states = (int[]){2, 3, 5, 9, 36}[test->round % 5];
	SampleShape shape = {draw(test, 3, 12), draw(test, 1, 2 << draw(test, 4, 12)), max_states,
						 draw(test, 0, 1) * draw(test, 1, kind == SCORE_QNML ? 4 : 20)};

	draw_machine(test);
	check_screen(test, draw_sample(test, shape), kind,
				 draw(test, 2, max_states == 2 ? MAX_LAYER_SIZE - 1 : 4));
}

/* The tables of pairs are longer than a chunk, and a word has more lanes than are gathered at once.
 */
TEST(screen_drops_most_of_a_wide_layer, 4)
{
	Sample *sample = draw_sample(test, (SampleShape){32, 3000, 4});

	draw_machine(test);
	CHECK(check_screen(test, sample, test->round % 2 ? SCORE_K2 : SCORE_BIC, 2 + test->round / 2) >
			  0.8 ||
		  was_starved());
}

TEST(rough_terms_are_within_their_error, 300)
{
	ScreenKernels kernels = screen_kernels(test->round % (simd_supported() + 1));
	uint32_t counts[4 * COUNTS_PER_VECTOR] = {0, 1, INT32_MAX};
	float sums[4 * COUNTS_PER_VECTOR] = {0}, added = (float) draw(test, 0, 1) / 2;

	for (int i = 3; i < 4 * COUNTS_PER_VECTOR; i++)
		counts[i] = draw_word(test) & low_bits(draw(test, 1, 31));
	kernels.add_terms(sums, counts, added, (size_t) 4 * COUNTS_PER_VECTOR);
	for (int i = 0; i < 4 * COUNTS_PER_VECTOR; i++)
	{
		double x = counts[i] + (double) added, term = x > 0 ? x * log2(x) : 0;

		CHECK_NEAR(sums[i], term, x * ROUGH_LOG_ERROR + fabs(term) * 2 * FLT_EPSILON);
	}
}

/* Fewest states first, and no constant ones. */
static void
list_layer_columns(Test *test, const Sample *sample, LayerQuery *query)
{
	uint16_t *columns = ARRAY(uint16_t, sample->n_columns);

	for (uint32_t n_states = 2; n_states <= MAX_BITMAP_STATES; n_states++)
		for (int c = 0; c < sample->n_columns; c++)
			if (sample->n_states[c] == n_states)
				columns[query->n_columns++] = (uint16_t) c;
	query->columns = columns;
}

/* Bars about which the answers' upper halves lie, so that some subsets pass and some do not. */
static void
draw_filter(Test *test, const LayerQuery *query, int32_t typical)
{
	const LayerFilter *filter = &query->filter;
	int spread = abs(typical) / 8 + 1;

	for (size_t i = 0; i < count_subsets_of(query->n_columns, query->size - 1) * filter->stride;
		 i++)
		filter->bars[i] =
			draw(test, 0, 9) == 0 ? HIGHEST_BAR : typical / 2 + draw(test, -spread, spread);
	for (int place = 0; place < query->n_columns; place++)
		filter->value_for_child[place] = (uint8_t) draw(test, 0, filter->stride - query->size);
	for (int n_cells = 0; n_cells <= MAX_LAYER_CELLS; n_cells++)
		filter->shifts[n_cells] =
			(ValueShift){-((int64_t) draw(test, 0, spread) << BAR_SHIFT),
						 query->terms.kind == TERM_SPREAD ? -(int64_t) BIT(40) : 0};
}

/* Returns false if the backend declines the layer. */
static bool
check_layer(Test *test, Backend *backend, LayerQuery query, bool is_filtered)
{
	PlainBackend *plain = open_plain_backend(test, backend->table);
	size_t count = count_subsets_of(query.n_columns, query.size),
		   answer_size = query.terms.n_sums + 1;
	LayerQuery all = query;

	all.answers = ARRAY(int64_t, count * answer_size);
	CHECK(score_layer_plainly(&plain->backend, &all));
	query.filter.stride = is_filtered ? 2 * BARS_PER_BEAT : 0;
	query.max_survivors = count;
	CHECK(backend->open_layer(backend, &query, 1));
	if (is_filtered)
		draw_filter(test, &query,
					(int32_t) (all.answers[count / 2 * answer_size + 1] >> BAR_SHIFT));

	bool is_scored = backend->score_layer(backend, &query);

	/* The answers outlast a request for another layer, and the worker itself. */
	if (backend->is_named)
	{
		LayerQuery other = all;

		CHECK(!backend->open_layer(backend, &other, 1));
		if (test->round == 8)
			worker_stop(((Device *) backend)->worker);
	}
	if (is_scored && !is_filtered)
		CHECK(memcmp(query.answers, all.answers, count * answer_size * sizeof(int64_t)) == 0);
	if (is_scored && is_filtered)
	{
		bool *survives = ARRAY(bool, count);
		LayerQuery needed = query;

		for (const Survivor *s = query.survivors; s < query.survivors + query.n_survivors; s++)
		{
			CHECK(s->number < count && !survives[s->number]);
			CHECK(memcmp(s->answer, all.answers + s->number * 2, sizeof(s->answer)) == 0);
			survives[s->number] = true;
		}
		needed.survivors = ARRAY(Survivor, count);
		CHECK(score_layer_plainly(&plain->backend, &needed));
		CHECK(needed.n_survivors == query.n_survivors);
		for (size_t i = 0; i < needed.n_survivors; i++)
			CHECK(survives[needed.survivors[i].number]);
	}
	backend->close_layer(backend, &query);
	return is_scored;
}

/* Sizes come mostly in turn, but not always. Only a device that is short of memory may decline. */
static void
check_layers(Test *test, SampleShape shape, int max_size)
{
	Sample *sample = draw_sample(test, shape);
	Backend *backend = or_plain_backend(test, open_backend(test, &sample->table));
	Scorer scorer;

	CHECK(scorer_open(test->arena, backend, draw(test, SCORE_LOGLIK, SCORE_BDEU), 2.5, &scorer));
	for (int size = draw(test, 2, 3); size <= max_size; size += draw(test, 0, 3) == 0 ? 2 : 1)
	{
		LayerQuery query = {.terms = scorer.terms, .size = size};
		bool is_filtered = size > 2 && draw(test, 0, 1);

		query.terms.n_sums = is_filtered ? 1 : query.terms.n_sums;
		list_layer_columns(test, sample, &query);
		query.n_columns -= draw(test, 0, 3) == 0;
		if (layer_fit_limits(&query, &sample->table, &backend->layer_limits))
			CHECK(check_layer(test, backend, query, is_filtered) || has_little_memory(test) ||
				  sample->total_weight > UINT32_MAX);
	}
}

TEST(backend_scores_whole_layers, 60)
{
	static const int row_counts[] = {1, 63, 64, 65, 513, 2049, 7000};
	int max_states = (int[]){2, 3, 5, 36}[test->round % 4];

	draw_machine(test);
	check_layers(test,
				 (SampleShape){draw(test, 2, 12), row_counts[test->round % 7], max_states,
							   (int[]){0, 0, 4, 12, 26}[test->round % 5]},
				 max_states == 2 ? MAX_LAYER_SIZE : 5);
}

TEST(backend_scores_wide_layers, 4)
{
	bool is_pairs = test->round % 2;

	check_layers(test, (SampleShape){is_pairs ? 150 : 22, 200, 3}, is_pairs ? 2 : 4);
}

/* Memory grows in small steps, so that at some of them a device must count the layer in pieces. */
TEST(backend_scores_layers_in_any_memory, 4)
{
	Sample *sample = draw_sample(test, (SampleShape){14, 150, 2});
	LayerQuery query = {.size = 3 + test->round / 2};
	Scorer scorer;
	int n_scored = 0;

	for (int c = 0; c < sample->n_columns; c++)
	{
		sample->n_states[c] = 4 + c % 2;
		for (int row = 0; row < sample->n_rows; row++)
			sample->cells[row * sample->n_columns + c] =
				draw(test, 0, (int) sample->n_states[c] - 1);
	}
	pack_sample(test, sample);
	list_layer_columns(test, sample, &query);
	for (size_t memory = BIT(16); memory < BIT(21); memory += memory / 3)
	{
		test->arena = arena_open(test->job);

		Backend *backend =
			or_plain_backend(test, open_backend_within(test, &sample->table, memory));

		CHECK(scorer_open(test->arena, backend, SCORE_BDEU, 1, &scorer));
		query.terms = scorer.terms;
		if (layer_fit_limits(&query, &sample->table, &backend->layer_limits))
			n_scored += check_layer(test, backend, query, test->round % 2);
		query.n_columns = sample->n_columns;
		CHECK(arena_close(test->arena));
	}
	CHECK(n_scored > 0 || was_starved());
}

/* Small enough for a simulator that checks each access. */
TEST(backend_scores_small_layers, 6)
{
	check_layers(test, (SampleShape){5, 100 + test->round % 2 * 600, 3, test->round / 4 * 3}, 4);
}
