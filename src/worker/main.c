/*
 * The worker: a connection's own process for all that may crash, hang or take over signals, which
 * drivers do. When it dies, one query fails.
 *
 * It serves the requests of ipc/protocol.h, one at a time, until the connection closes the socket.
 */
#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <paths.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "worker/drawing.h"
#include "worker/driver.h"
#include "worker/lp/branching.h"

/* The most freed memory that glibc's allocator ever comes to keep by itself. */
#define KEPT_BYTES (64 << 20)

/* The assignment in hand. */
static const Driver *driver;
static Job job;
static Table table;
static Bitmaps bitmaps;
static char *parcel; /* the last to have begun */

/* Copies the piece that the request brings. Returns whether the parcel is then whole. */
static bool
take_piece(const Request *request)
{
	size_t left = request->parcel_bytes - request->piece_start;

	/* The connection has paid for it, beside the worker's share. */
	if (request->piece_start == 0)
	{
		job.memory_limit += left;
		parcel = NEW_UNZEROED(arena_open(&job), char, left);
	}
	if (!parcel)
		give_up("could not hold the table");
	memcpy(parcel + request->piece_start, exchange->piece, LESSER(left, PIECE_BYTES));
	return left <= PIECE_BYTES;
}

static bool
is_stopped(void *host)
{
	note_progress();
	return exchange->stop;
}

/* False once the connection has closed its end. */
static bool
receive_request(Request *request, int *file)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {.msg_iov =
								 &(struct iovec){.iov_base = request, .iov_len = sizeof(Request)},
							 .msg_iovlen = 1,
							 .msg_control = control,
							 .msg_controllen = sizeof(control)};

	if (TEMP_FAILURE_RETRY(recvmsg(WORKER_SOCKET, &message, MSG_CMSG_CLOEXEC)) != sizeof(Request))
		return false;
	if (CMSG_FIRSTHDR(&message))
		memcpy(file, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
	return true;
}

static const Driver *
driver_for(BackendKind backend)
{
	return backend == BACKEND_OPENCL ? &opencl_driver : &fpga_driver;
}

static void
list_devices(const Request *request)
{
	memset(exchange->devices, 0, sizeof(exchange->devices));
	exchange->n_devices = driver_for(request->backend)->list(request->xclbin, exchange->devices);
}

static void
unload_table(void)
{
	if (!driver)
		return;
	driver->unload();
	job_end(&job);
	driver = NULL;
}

/* The next call needs much the same blocks, and fresh pages take longer to get than to fill. */
static void
keep_freed_memory(void)
{
#ifdef M_TRIM_THRESHOLD
	mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);
	mallopt(M_MMAP_THRESHOLD, KEPT_BYTES / 2);
#endif
}

static void
load_table(const Request *request, Reply *reply)
{
	unload_table();
	keep_freed_memory();
	job_begin(&job, request->host_bytes);
	job.simd = request->simd;
	job.interrupted = is_stopped;
	take_piece(request);
	table = request->table;
	table.columns = (Column *) parcel;
	table.words = table.weights = NULL;
	driver = driver_for(request->backend);

	Assignment assignment = {.arena = arena_open(&job),
							 .table = &table,
							 .bitmaps = &bitmaps,
							 .device = request->device,
							 .takes_all = request->takes_all,
							 .device_bytes = request->device_bytes,
							 .xclbin = request->xclbin,
							 .finds_core = request->finds_core};

	driver->load(&assignment, reply);
}

static void
take_rows(const Request *request)
{
	if (!take_piece(request))
		return;
	table.words = (uint64_t *) parcel;
	table.weights = table.words + table.n_words * table.n_rows;
}

static void
take_planes(const Request *request)
{
	RowSet *rows = &bitmaps.rows;

	if (!take_piece(request))
		return;
	bitmaps = request->bitmaps;
	rows->planes = (uint64_t *) parcel;
	rows->mask = rows->planes + bitmaps.n_planes * rows->n_words;
	rows->powers = rows->powers ? rows->mask + rows->n_words : NULL;
	bitmaps.first_plane = (uint32_t *) ((rows->powers ? rows->powers : rows->mask) + rows->n_words);
}

static void
score_layer(LayerQuery *query, int file, Reply *reply)
{
	size_t size = layer_bytes(query);
	bool has_file = size > EXCHANGE_LAYER_BYTES;
	void *memory =
		has_file ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : exchange->layer;

	if (memory == MAP_FAILED)
		give_up("could not map the connection's memory");
	if (has_file)
		close(file);
	layer_place_arrays(query, memory);
	query->terms.priors = exchange->priors;
	query->columns = exchange->columns;
	query->n_survivors = 0;
	if (!driver->score_layer(query))
		reply->status = REPLY_DECLINED;
	reply->n_survivors = query->n_survivors;
	if (has_file)
		munmap(memory, size);
}

static Reply
serve(Request *request, int file)
{
	Reply reply = {.status = REPLY_DONE};

	switch (request->kind)
	{
		case REQUEST_LIST:
			list_devices(request);
			return reply;
		case REQUEST_DRAW:
			draw_graph(file, request->host_bytes);
			return reply;
		case REQUEST_PROVE:
			prove_in_file(file, request->host_bytes);
			return reply;
		case REQUEST_UNLOAD:
			unload_table();
			return reply;
		case REQUEST_LOAD:
			load_table(request, &reply);
			break;
		case REQUEST_ROWS:
			take_rows(request);
			break;
		case REQUEST_PLANES:
			take_planes(request);
			break;
		case REQUEST_LAYER:
			score_layer(&request->layer, file, &reply);
			break;
		case REQUEST_SCORE:
			request->batch.terms.priors = exchange->priors;
			request->batch.columns = exchange->columns;
			request->batch.answers = exchange->answers;
			driver->score_subsets(&request->batch);
			break;
		case REQUEST_CORE:
			driver->find_core(request->nulls_match, exchange->in_core);
			break;
	}
	reply.cycles = driver->count_cycles ? driver->count_cycles() : 0;
	if (job_recover(&job, JOB_CANCELLED))
		reply.status = REPLY_STOPPED;
	else if (!job_ok(&job))
		give_up("the worker's share of fpgaml.max_memory, %zu kB, is too small",
				job.memory_limit / 1024);
	return reply;
}

/* They were meant for the connection, whose process group it was born in. */
static void
drop_pending_signals(void)
{
	sigset_t all;

	sigfillset(&all);
	while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &all, NULL);
}

/* The server's files and sockets. closefrom() would need glibc 2.34. */
static void
close_inherited_files(void)
{
	DIR *open_files = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (!open_files)
		return;
	while ((entry = readdir(open_files)))
	{
		int file = (int) strtol(entry->d_name, NULL, 10);

		if (file > WORKER_EXCHANGE && file != dirfd(open_files))
			close(file);
	}
	closedir(open_files);
}

int
main(int argc, char **argv)
{
	Request request;
	int file = -1;

	close_inherited_files();
	drop_pending_signals();

	/* Debian starts the server without a PATH, and drivers run linkers. */
	setenv("PATH", _PATH_DEFPATH, false);
	exchange = mmap(NULL, sizeof(Exchange), PROT_READ | PROT_WRITE, MAP_SHARED, WORKER_EXCHANGE, 0);
	if (argc != 2 || exchange == MAP_FAILED)
	{
		fputs("This program is started by the PostgreSQL extension fpgaml.\n", stderr);
		return 2;
	}
	drain_before_ending(NULL);
	while (receive_request(&request, &file))
	{
		if (strcmp(argv[1], PROTOCOL_VERSION) != 0)
			give_up("fpgaml was upgraded; reconnect");

		Reply reply = serve(&request, file);

		if (request.kind != REQUEST_UNLOAD)
			send(WORKER_SOCKET, &reply, sizeof(reply), MSG_NOSIGNAL);
	}
	_exit(0);
}
