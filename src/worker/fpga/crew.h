/*
 * A crew is one kernel's compute units on all cards, at work on one table.
 *
 * Runs go round the units, two to each, so that one is prepared and sent while the other runs. A
 * run cannot be aborted, so each is kept short. Units are opened shared: XRT queues other
 * connections' runs among ours, and the kernels keep nothing between runs.
 */
#ifndef FPGAML_FPGA_CREW_H
#define FPGAML_FPGA_CREW_H

#include "worker/fpga/xrt.h"

#define RUNS_PER_UNIT 2
#define MAX_UNITS (MAX_CARDS * MAX_KERNEL_UNITS)
#define MAX_RUNS (RUNS_PER_UNIT * MAX_UNITS)

typedef struct Unit
{
	const Card *card;
	XrtHandle kernel;
	int data_group;
	Region data; /* units that reach the same memory share the first one's */
} Unit;

/* What gets a run's answers. */
typedef struct Receiver
{
	void (*take_answers)(void *context, int run_number, const Beat *answers);
	void *context;
} Receiver;

typedef struct Run
{
	Unit *unit;
	XrtHandle handle;
	Region queries;
	Region answers;
	size_t n_answers;
	Receiver receiver;
	bool is_started;
} Run;

typedef struct Crew
{
	FpgaKernel kernel;
	uint32_t sizes[FPGA_MAX_SIZES];
	size_t memory;       /* for the table, in each unit */
	uint64_t run_cycles; /* what a run should take */
	uint64_t cycles;     /* what runs have taken, by their receipts */
	Unit units[MAX_UNITS];
	int n_units;

	Arena arena; /* pays for the mirrors of the card's memory */
	Run runs[MAX_RUNS];
	int n_runs; /* 0 until it has a table */
	int next;
	size_t max_query_beats; /* what has been paid for each run */
	size_t max_answers;
} Crew;

/* Adds the card's units, and checks that they are what this build drives. False if XRT refuses. */
extern bool crew_enlist(Crew *crew, Card *card, const Xclbin *xclbin);

/* Closes the units from this one on. */
extern void crew_dismiss(Crew *crew, int first_unit);

/* Sends the table, to as many units as the job's memory has room to mirror it for. */
extern bool crew_assign(Crew *crew, Arena arena, size_t n_beats,
						void (*fill)(void *context, Beat *beats), void *context);
extern void crew_release(Crew *crew);

/* Allows runs buffers of this size, and drops those that there is no room for. False if that is
 * all. */
extern bool crew_afford(Crew *crew, size_t n_query_beats, size_t n_answers);

/* What the next run should take, for all units to end at about the same time. */
extern double crew_share_of(const Crew *crew, double cycles_left, double all_cycles);

/* The number of the run to prepare next. Its last answers have been taken. */
extern int crew_next(Crew *crew);

/* Gives that run its buffers, and returns that for its queries. The core's kernel takes none. */
extern Beat *crew_prepare(Crew *crew, size_t n_query_beats, size_t n_answers);

/* Starts it, with the arguments that follow the buffers. */
extern void crew_start(Crew *crew, const uint32_t *numbers, size_t n_query_beats,
					   Receiver receiver);

/* Leaves that run out for this turn. */
extern void crew_skip(Crew *crew);

/* Waits until no run writes to the card's memory any more, and drops their answers. */
extern void crew_drain(Crew *crew);

/* Takes the answers of all runs. */
extern void crew_finish(Crew *crew);

#endif
