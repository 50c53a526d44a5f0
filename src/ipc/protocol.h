/*
 * What passes between a connection and its worker, the one program that loads drivers.
 *
 * Requests and replies go over a socket, one at a time. Queries and answers lie in the exchange,
 * which both processes map, but a large layer has a memory file of its own. No file has a name, so
 * nothing is left behind however either process ends.
 *
 * The table's columns, its rows and its planes each cross once, as a parcel, when they are first
 * needed. A parcel is copied through the exchange in pieces, since a file's fresh pages would take
 * several times as long.
 */
#ifndef FPGAML_PROTOCOL_H
#define FPGAML_PROTOCOL_H

#include "count/layer.h"

/* The library and the program come from one build. This catches an upgrade under a connection. */
#define PROTOCOL_VERSION "4"

/* The worker's descriptors. */
#define WORKER_SOCKET 3
#define WORKER_EXCHANGE 4

/*
 * How long a worker that is told to end waits for its runs on a card. A run takes some 10 ms;
 * the rest is for other connections' runs that are queued before it.
 */
#define DRAIN_SECONDS 2

#define MAX_DEVICES 32
#define MAX_NAME 128
#define MAX_PATH 1024
#define MAX_TEXT 400
#define MAX_SUMS 2048
#define MAX_TABLE_COLUMNS 2048

/* Room for the subsets of one request, and their answers. A larger batch goes in turns. */
#define EXCHANGE_COLUMNS ((size_t) 1 << 18)
#define EXCHANGE_ANSWERS ((size_t) 1 << 17)
#define PIECE_BYTES (EXCHANGE_ANSWERS * sizeof(int64_t))

/* A layer whose arrays fit here needs no fresh pages, which take longer to get than to fill. */
#define EXCHANGE_LAYER_BYTES ((size_t) 8 << 20)

typedef enum BackendKind
{
	BACKEND_AUTO,
	BACKEND_CPU,
	BACKEND_OPENCL,
	BACKEND_FPGA
} BackendKind;

typedef struct DeviceInfo
{
	bool available;
	bool is_accelerator; /* not this machine's own processor, and not simulated */
	char name[MAX_NAME];
	char note[MAX_TEXT];
	uint32_t compute_units;
	uint32_t megahertz;
} DeviceInfo;

typedef struct Exchange
{
	char layer[EXCHANGE_LAYER_BYTES]; /* first, so that it begins a page */
	_Atomic bool stop;                /* asks the worker to drop its request */
	_Atomic bool must_drain;          /* end it with SIGTERM: see drain_before_ending() */
	_Atomic uint64_t progress;        /* rises for as long as the device works */
	int n_devices;
	DeviceInfo devices[MAX_DEVICES];
	uint64_t priors[MAX_SUMS];
	bool in_core[MAX_TABLE_COLUMNS];
	uint16_t columns[EXCHANGE_COLUMNS];
	union
	{
		int64_t answers[EXCHANGE_ANSWERS];
		char piece[PIECE_BYTES];
	};
} Exchange;

_Static_assert(MAX_TABLE_COLUMNS * sizeof(Column) <= PIECE_BYTES, "the columns are one piece");

typedef enum RequestKind
{
	REQUEST_LIST,   /* fills `devices`; where there is none, one entry says why */
	REQUEST_LOAD,   /* brings a piece of the table's columns, which is all of them */
	REQUEST_ROWS,   /* brings a piece of its words and weights */
	REQUEST_PLANES, /* brings a piece of its Bitmaps: planes, mask, powers if any, first_plane */
	REQUEST_SCORE,
	REQUEST_LAYER, /* comes with a file of layer_place_arrays(), unless those fit the exchange */
	REQUEST_CORE,
	REQUEST_PROVE, /* comes with the ProofFile of search/branch_and_cut.h */
	REQUEST_DRAW,  /* comes with a file of DOT, which gets the SVG instead */
	REQUEST_UNLOAD /* gets no reply */
} RequestKind;

typedef struct Request
{
	RequestKind kind;
	BackendKind backend;
	char xclbin[MAX_PATH];

	int device;
	bool takes_all;
	bool finds_core;
	Table table;       /* its sizes only */
	size_t host_bytes; /* what the worker may use of this machine's memory */
	SimdLevel simd;
	size_t device_bytes; /* and of the device's */

	size_t parcel_bytes;
	size_t piece_start;

	/* Their sizes only. */
	Bitmaps bitmaps;
	SubsetBatch batch;
	LayerQuery layer;
	bool nulls_match;
} Request;

/* What a device takes: count tables in batches, whole layers, and this table's pairs of rows. */
typedef struct DeviceLimits
{
	int max_size;
	uint64_t max_cells;
	LayerLimits layers;
	bool takes_pairs;
} DeviceLimits;

typedef enum ReplyStatus
{
	REPLY_DONE,
	REPLY_DECLINED, /* a layer */
	REPLY_STOPPED,
	REPLY_FAILED
} ReplyStatus;

/* After a failure, the worker exits. */
typedef struct Reply
{
	ReplyStatus status;
	DeviceLimits limits;
	char device_name[MAX_NAME]; /* where it is not the listed one */
	uint64_t cycles;            /* of all compute units together, since the load */
	size_t n_survivors;
	char failure[MAX_TEXT];
} Reply;

#endif
