#include "device/requests.h"

#include <string.h>

#define MAX_PARCEL_PARTS 4

typedef struct ParcelPart
{
	const void *data;
	size_t length;
} ParcelPart;

/* Copies what lies in this piece of the parcel to the exchange. */
static void
pack_piece(Exchange *exchange, const ParcelPart parts[MAX_PARCEL_PARTS], size_t piece_start)
{
	size_t part_start = 0;

	for (int p = 0; p < MAX_PARCEL_PARTS; part_start += parts[p++].length)
	{
		size_t start = GREATER(part_start, piece_start);
		size_t end = LESSER(part_start + parts[p].length, piece_start + PIECE_BYTES);

		if (start < end)
			memcpy(exchange->piece + (start - piece_start),
				   (const char *) parts[p].data + (start - part_start), end - start);
	}
}

/* After a failure, the worker has nothing of the table. */
static bool
send_parcel(Device *device, Request request, const ParcelPart parts[MAX_PARCEL_PARTS], Reply *reply)
{
	Job *job = device->backend.job;

	for (int p = 0; p < MAX_PARCEL_PARTS; p++)
		request.parcel_bytes += parts[p].length;
	do
	{
		pack_piece(device->worker->exchange, parts, request.piece_start);
		if (!job_poll(job) || !worker_ask(job, device->worker, &request, NO_FILE, reply))
		{
			worker_unload(device->worker);
			return false;
		}
		request.piece_start += PIECE_BYTES;
	} while (request.piece_start < request.parcel_bytes);
	return true;
}

bool
send_columns(Device *device)
{
	const Table *table = device->backend.table;
	Job *job = device->backend.job;
	ParcelPart parts[MAX_PARCEL_PARTS] = {{table->columns, table->n_columns * sizeof(Column)}};
	Reply reply = {0};

	if (device->worker->loaded_for == device || !worker_start(job, device->worker))
		return job_ok(job);
	device->worker->loaded_for = device;
	device->has_rows = device->has_planes = false;
	if (send_parcel(device, device->load, parts, &reply))
	{
		device->limits = reply.limits;
		device->backend.layer_limits = reply.limits.layers;
	}
	if (reply.device_name[0] != '\0')
		memcpy(device->info.name, reply.device_name, MAX_NAME);
	return job_ok(job);
}

bool
send_rows(Device *device)
{
	const Table *table = device->backend.table;
	size_t word_bytes = table->n_rows * sizeof(uint64_t);
	ParcelPart parts[MAX_PARCEL_PARTS] = {{table->words, table->n_words * word_bytes},
										  {table->weights, word_bytes}};

	if (send_columns(device) && !device->has_rows)
		device->has_rows = send_parcel(device, (Request){.kind = REQUEST_ROWS}, parts, &(Reply){0});
	return job_ok(device->backend.job);
}

bool
send_planes(Device *device, const Bitmaps *bitmaps)
{
	const RowSet *rows = &bitmaps->rows;
	size_t plane_bytes = rows->n_words * sizeof(uint64_t);
	ParcelPart parts[MAX_PARCEL_PARTS] = {
		{rows->planes, bitmaps->n_planes * plane_bytes},
		{rows->mask, plane_bytes},
		{rows->powers, rows->powers ? plane_bytes : 0},
		{bitmaps->first_plane, (device->backend.table->n_columns + 1) * sizeof(uint32_t)}};

	if (send_columns(device) && !device->has_planes)
		device->has_planes = send_parcel(
			device, (Request){.kind = REQUEST_PLANES, .bitmaps = *bitmaps}, parts, &(Reply){0});
	return job_ok(device->backend.job);
}

void
send_priors(Device *device, const Terms *terms)
{
	if (terms->kind != TERM_ENTROPY)
		memcpy(device->worker->exchange->priors, terms->priors, terms->n_sums * sizeof(uint64_t));
}

bool
ask_device(Device *device, const Request *request, int file, Reply *reply)
{
	double started = job_clock();
	bool answered = worker_ask(device->backend.job, device->worker, request, file, reply);

	device->cycles = GREATER(device->cycles, reply->cycles);
	device->seconds += job_clock() - started;
	return answered;
}
