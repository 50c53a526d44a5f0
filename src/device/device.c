/*
 * The connection's side of a device: it chooses one from the worker's list, and passes it batches
 * through the exchange. Subsets that are too large for the device go to the CPU backend.
 */
#include "device/device.h"

#include <stdio.h>
#include <string.h>

#include "device/layers.h"
#include "device/requests.h"
#include "rough/pairs.h"

/* The worker keeps the table in other forms too, and counts that it can use again. */
#define HOST_BYTES_PER_TABLE_BYTE 8
#define HOST_BYTES_FOR_COUNTS ((size_t) 192 << 20)

/* The CPU counts a single column sooner than it could ask for that. */
#define MIN_DEVICE_SUBSET 2

/* The rate at which the budget of work charges a GPU. It is fixed, so that results repeat. */
#define NOMINAL_SPEED_UP 16
#define NOMINAL_NS_PER_SUBSET 100

const char *const backend_names[] = {"auto", "cpu", "opencl", "fpga"};

static Request
request_for(RequestKind kind, const DeviceChoice *choice)
{
	Request request = {.kind = kind, .backend = choice->backend};

	snprintf(request.xclbin, sizeof(request.xclbin), "%s", choice->xclbin ? choice->xclbin : "");
	return request;
}

bool
list_devices(Job *job, WorkerProcess *worker, const DeviceChoice *choice)
{
	Request request = request_for(REQUEST_LIST, choice);

	return worker_start(job, worker) && worker_ask(job, worker, &request, NO_FILE, &(Reply){0});
}

/* Sends the subsets that the device can hold, in as many turns as the exchange needs. */
static bool
score_in_exchange(Device *device, const SubsetBatch *batch, const bool *is_left)
{
	size_t answer_size = batch->terms.n_sums + 1;
	size_t capacity =
		LESSER(EXCHANGE_COLUMNS / GREATER(batch->size, 1), EXCHANGE_ANSWERS / answer_size);

	for (size_t start = 0, end = 0; start < batch->count && send_rows(device); start = end)
	{
		Exchange *exchange = device->worker->exchange;
		Request request = {.kind = REQUEST_SCORE,
						   .batch = {.terms = batch->terms, .size = batch->size}};

		for (; end < batch->count && request.batch.count < capacity; end++)
			if (!is_left[end])
				memcpy(exchange->columns + request.batch.count++ * batch->size,
					   batch_subset(batch, end), batch->size * sizeof(uint16_t));
		send_priors(device, &batch->terms);
		device->backend.n_subsets += request.batch.count;
		if (request.batch.count > 0 && !ask_device(device, &request, NO_FILE, &(Reply){0}))
			break;
		for (size_t i = start, at = 0; i < end; i++)
			if (!is_left[i])
				memcpy(batch_answer(batch, i), exchange->answers + at++ * answer_size,
					   answer_size * sizeof(int64_t));
	}
	return job_ok(device->backend.job);
}

static bool
can_hold(const Device *device, const uint16_t *columns, int size)
{
	return size <= device->limits.max_size &&
		   subset_cells(device->backend.table, columns, size) <= device->limits.max_cells;
}

static bool
score_subsets(Backend *backend, const SubsetBatch *batch)
{
	Device *device = (Device *) backend;

	if (batch->size < MIN_DEVICE_SUBSET)
		return device->cpu->score_subsets(device->cpu, batch);

	Arena scratch = arena_open(backend->job);
	bool *is_left = NEW_UNZEROED(scratch, bool, batch->count), holds_any = false;

	if (!is_left || !send_columns(device))
		return arena_close(scratch);
	for (size_t i = 0; i < batch->count; i++)
	{
		is_left[i] = !can_hold(device, batch_subset(batch, i), batch->size);
		holds_any |= !is_left[i];
	}
	if (holds_any)
		score_in_exchange(device, batch, is_left);
	else
		score_batch_as_layer(device, batch, is_left);
	score_chosen_subsets(device->cpu, batch, is_left);
	return arena_close(scratch);
}

static double
subset_cost(const Backend *backend, const uint16_t *columns, int size)
{
	const Device *device = (const Device *) backend;
	double cost = device->cpu->subset_cost(device->cpu, columns, size);
	bool is_quicker = device->load.backend == BACKEND_OPENCL && device->info.is_accelerator &&
					  subset_cells(backend->table, columns, size) <= device->limits.max_cells;

	return is_quicker ? LESSER(cost / NOMINAL_SPEED_UP + NOMINAL_NS_PER_SUBSET, cost) : cost;
}

static bool
compare_all_pairs(Backend *backend, bool nulls_match, bool *in_core)
{
	Device *device = (Device *) backend;

	if (!send_columns(device))
		return false;
	device->n_core_rows += backend->table->n_rows;
	if (!device->limits.takes_pairs)
		return backend_find_core(device->cpu, nulls_match, in_core);
	if (!send_rows(device) ||
		!ask_device(device, &(Request){.kind = REQUEST_CORE, .nulls_match = nulls_match}, NO_FILE,
					&(Reply){0}))
		return false;
	memcpy(in_core, device->worker->exchange->in_core, backend->table->n_columns - 1);
	return true;
}

static bool
is_named(const DeviceInfo *info, const char *name)
{
	size_t n_digits = strspn(name, "0123456789");

	/* Each name begins with the device's number and a colon. */
	if (n_digits > 0 && n_digits <= 2 && name[n_digits] == '\0')
		return strncmp(info->name, name, n_digits) == 0 && info->name[n_digits] == ':';
	return strcasestr(info->name, name) != NULL;
}

/* Available before not, accelerators before CPUs, and then the larger. */
static uint64_t
rank_device(const DeviceInfo *info)
{
	return (uint64_t) info->available << 63 | (uint64_t) info->is_accelerator << 62 |
		   (uint64_t) info->compute_units * info->megahertz;
}

/* Its place in the list; or -1, with the reason in worker->failure. */
static int
choose_device(WorkerProcess *worker, const DeviceChoice *choice)
{
	const DeviceInfo *devices = worker->exchange->devices;
	int best = -1;

	for (int d = 0; d < worker->exchange->n_devices; d++)
		if ((devices[d].name[0] == '\0' || is_named(&devices[d], choice->name)) &&
			(best < 0 || rank_device(&devices[d]) > rank_device(&devices[best])))
			best = d;
	if (best < 0)
		snprintf(worker->failure, sizeof(worker->failure), "no device is called \"%s\"",
				 choice->name);
	else if (!devices[best].available)
		memcpy(worker->failure, devices[best].note, sizeof(worker->failure));
	else if (devices[best].is_accelerator || !choice->only_accelerators)
		return best;
	return -1;
}

Device *
device_open(Arena arena, Backend *cpu, WorkerProcess *worker, const DeviceChoice *choice)
{
	const Table *table = cpu->table;
	Job *job = arena.job;
	int number = list_devices(job, worker, choice) ? choose_device(worker, choice) : -1;
	Device *device = number >= 0 ? NEW(arena, Device) : NULL;
	size_t shared_bytes =
		table->n_columns * sizeof(Column) + (table->n_words + 1) * table->n_rows * sizeof(uint64_t);

	if (!device || !arena_charge(arena, shared_bytes))
		return NULL;

	size_t host_bytes = LESSER(memory_left(job) / 3,
							   shared_bytes * HOST_BYTES_PER_TABLE_BYTE + HOST_BYTES_FOR_COUNTS);

	*device = (Device){.backend = {.name = backend_names[choice->backend],
								   .job = job,
								   .table = table,
								   .score_subsets = score_subsets,
								   .subset_cost = subset_cost,
								   .open_layer = device_open_layer,
								   .score_layer = device_score_layer,
								   .close_layer = device_close_layer,
								   .find_core = compare_all_pairs,
								   .is_named = true},
					   .cpu = cpu,
					   .arena = arena,
					   .worker = worker,
					   .info = worker->exchange->devices[number]};
	device->load = request_for(REQUEST_LOAD, choice);
	device->load.device = number;
	device->load.takes_all = choice->name[0] == '\0';
	device->load.finds_core = choice->finds_core;
	device->load.table = *table;
	device->load.host_bytes = host_bytes;
	device->load.simd = job->simd;
	device->load.device_bytes = choice->max_memory;
	worker_unload(worker);
	return arena_charge(arena, host_bytes) && send_columns(device) ? device : NULL;
}
