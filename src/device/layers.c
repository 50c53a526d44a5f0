/* A layer's arrays lie in memory that is shared with the worker, so that neither process copies
 * them. */
#include "device/layers.h"

#include "device/requests.h"

/* A whole layer is scored at least this many times as fast as a batch, subset for subset. */
#define WHOLE_LAYER_GAIN 16

/* The rest of the budget is for the lattice's own layer, and for what it lists. */
#define LAYER_MEMORY_SHARE 4

/* The worker's copy of the planes is charged for once, also if a new worker gets it again. */
static bool
share_planes(Device *device)
{
	const Bitmaps *bitmaps = cpu_backend_bitmaps(device->cpu);

	if (!bitmaps)
		return false;
	if (!device->has_paid_for_planes && bitmaps_bytes(bitmaps) < memory_left(device->arena.job) / 2)
		device->has_paid_for_planes = arena_charge(device->arena, bitmaps_bytes(bitmaps));
	return device->has_paid_for_planes && send_planes(device, bitmaps);
}

/* Gives up as much as half of the survivors' room, if the layer then fits the exchange. */
static void
fit_exchange(LayerQuery *query)
{
	size_t excess = GREATER(layer_bytes(query), EXCHANGE_LAYER_BYTES) - EXCHANGE_LAYER_BYTES;
	size_t n_excess = divide_up(excess, sizeof(Survivor));

	if (query->filter.stride > 0 && n_excess <= query->max_survivors / 2)
		query->max_survivors -= n_excess;
}

static bool
place_arrays(Device *device, LayerQuery *query)
{
	Job *job = device->backend.job;

	fit_exchange(query);
	device->layer_arena = arena_open(job);
	if (arena_charge(device->layer_arena, layer_bytes(query)) &&
		worker_lend(job, device->worker, layer_bytes(query)))
	{
		layer_place_arrays(query, device->worker->lent.memory);
		return true;
	}
	device_close_layer(&device->backend, query);
	return false;
}

/* The subsets that an open layer lacks may come as a batch, which then gets no layer of its own. */
bool
device_open_layer(Backend *backend, LayerQuery *query, double wanted_share)
{
	Device *device = (Device *) backend;

	return !device->worker->lent.memory && wanted_share * WHOLE_LAYER_GAIN >= 1 &&
		   layer_fit_limits(query, backend->table, &backend->layer_limits) &&
		   share_planes(device) && (!backend->layer_limits.needs_rows || send_rows(device)) &&
		   layer_bytes(query) < memory_left(backend->job) / LAYER_MEMORY_SHARE &&
		   place_arrays(device, query);
}

bool
device_score_layer(Backend *backend, LayerQuery *query)
{
	Device *device = (Device *) backend;
	Reply reply = {0};

	send_priors(device, &query->terms);
	memcpy(device->worker->exchange->columns, query->columns, query->n_columns * sizeof(uint16_t));
	if (!ask_device(device, &(Request){.kind = REQUEST_LAYER, .layer = *query},
					device->worker->lent.file, &reply) ||
		reply.status == REPLY_DECLINED)
		return false;
	query->n_survivors = reply.n_survivors;
	backend->n_subsets += count_subsets_of(query->n_columns, query->size);
	return true;
}

void
device_close_layer(Backend *backend, LayerQuery *query)
{
	Device *device = (Device *) backend;

	worker_take_back(device->worker);
	arena_close(device->layer_arena);
}

/* The columns of the batch's subsets that a layer can have, in a layer's order. */
static void
list_batch_columns(Arena arena, const Table *table, const SubsetBatch *batch, LayerQuery *query)
{
	bool *is_used = NEW_ARRAY(arena, bool, table->n_columns);
	uint16_t *columns = NEW_UNZEROED(arena, uint16_t, table->n_columns);

	if (!job_ok(arena.job))
		return;
	for (size_t i = 0; i < batch->count * batch->size; i++)
		is_used[batch->columns[i]] = true;
	for (uint32_t n_states = 2; n_states <= MAX_BITMAP_STATES; n_states++)
		for (int c = 0; c < table->n_columns; c++)
			if (is_used[c] && table->columns[c].n_states == n_states)
				columns[query->n_columns++] = (uint16_t) c;
	query->columns = columns;
}

/* As number_of_subset(), for columns in any order. */
static uint64_t
number_of_unsorted(const Numbering *numbering, const uint16_t *columns, int size)
{
	uint16_t sorted[MAX_LAYER_SIZE];

	for (int i = 0; i < size; i++)
	{
		int at = i;

		for (; at > 0 && numbering->places[sorted[at - 1]] < numbering->places[columns[i]]; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = columns[i];
	}
	return number_of_subset(numbering, sorted, size);
}

bool
score_batch_as_layer(Device *device, const SubsetBatch *batch, bool *is_left)
{
	Backend *backend = &device->backend;
	Arena scratch = arena_open(backend->job);
	LayerQuery query = {.terms = batch->terms, .size = batch->size};
	Numbering numbering;
	size_t answer_size = batch->terms.n_sums + 1;

	list_batch_columns(scratch, backend->table, batch, &query);
	if (!layer_fit_limits(&query, backend->table, &backend->layer_limits) ||
		!numbering_open(scratch, backend->table, &query, &numbering))
		return arena_close(scratch);

	double n_held = 0;

	for (size_t i = 0; i < batch->count; i++)
		n_held += number_of_subset(&numbering, batch_subset(batch, i), batch->size) != NO_NUMBER;
	if (!device_open_layer(backend, &query,
						   n_held / (double) count_subsets_of(query.n_columns, query.size)))
		return arena_close(scratch);
	if (device_score_layer(backend, &query))
		for (size_t i = 0; i < batch->count; i++)
		{
			uint64_t number = number_of_unsorted(&numbering, batch_subset(batch, i), batch->size);

			is_left[i] = number == NO_NUMBER;
			if (!is_left[i])
				memcpy(batch_answer(batch, i), query.answers + number * answer_size,
					   answer_size * sizeof(int64_t));
		}
	device_close_layer(backend, &query);
	return arena_close(scratch);
}
