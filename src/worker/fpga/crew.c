/* The runs form a ring. Before one is prepared again, its last answers are awaited and taken. */
#include "worker/fpga/crew.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* Long beside the 30 microseconds of a call to XRT, and short beside a cancel's 250 ms. */
#define RUN_MICROSECONDS 10000
#define WAIT_MILLISECONDS 1000

/* What a run costs beside its work, in calls to XRT and idle stages, as a share of a full one. */
#define OVERHEAD_SHARE 0.01

/* The work that is left goes so often round the runs. */
#define TURNS 2

/* A buffer grows by this much more than a quarter. Those pages take as long as a call to XRT. */
#define SPARE_BEATS 8192

/* Other connections need their share of a unit's memory. */
#define MEMORY_SHARE 4

enum
{
	DATA_ARGUMENT,
	ANSWERS_ARGUMENT,
	QUERIES_ARGUMENT
};

static Region
open_argument(const Unit *unit, int argument, size_t n_beats)
{
	return region_open(unit->card, xrt.KernelArgGroupId(unit->kernel, argument), n_beats);
}

static Run
run_open(Unit *unit, Region data)
{
	Run run = {.unit = unit, .handle = xrt.RunOpen(unit->kernel)};

	if (!run.handle)
		give_up("xrtRunOpen failed");
	XRT(RunSetArg, run.handle, DATA_ARGUMENT, data.handle);
	return run;
}

/* A buffer's pages are pinned, which takes time. So it is not much larger than it has had to be. */
static void
grow_argument(const Run *run, int argument, Region *region, size_t n_beats, size_t most_beats)
{
	Region old = *region;

	if (n_beats <= old.n_beats)
		return;
	*region = open_argument(run->unit, argument,
							GREATER(n_beats, LESSER(n_beats * 5 / 4 + SPARE_BEATS, most_beats)));
	XRT(RunSetArg, run->handle, argument, region->handle);
	region_close(&old);
}

static void
run_prepare(const Crew *crew, Run *run, size_t n_query_beats, size_t n_answers)
{
	grow_argument(run, QUERIES_ARGUMENT, &run->queries, n_query_beats, crew->max_query_beats);
	grow_argument(run, ANSWERS_ARGUMENT, &run->answers, n_answers + 1, crew->max_answers);
	run->n_answers = n_answers;
}

static void
run_close(Run *run)
{
	assert(!run->is_started);
	XRT(RunClose, run->handle);
	region_close(&run->queries);
	region_close(&run->answers);
}

static void
run_start(const Crew *crew, Run *run, const uint32_t *numbers)
{
	const KernelArgument *arguments = kernel_interfaces[crew->kernel].arguments;

	for (int a = 0; arguments[a].name; a++)
		if (arguments[a].bytes == sizeof(uint32_t))
			XRT(RunSetArg, run->handle, a, *numbers++);
	XRT(RunStart, run->handle);
	run->is_started = true;
}

/*
 * Returns the run's final state. XRT says TIMEOUT both when the wait is over and when its driver
 * has given the run up; only the latter is also the run's state. Waiting is no progress, so the
 * connection ends the worker if a kernel never finishes.
 */
static int
await_end(Run *run)
{
	int state;

	do
		state = xrt.RunWaitFor(run->handle, WAIT_MILLISECONDS);
	while (state == XRT_RUN_TIMEOUT && xrt.RunState(run->handle) != XRT_RUN_TIMEOUT);
	run->is_started = false;
	return state;
}

/* Fetches a run's answers, and checks the receipt that follows them. */
static Beat
await_receipt(const Crew *crew, Run *run)
{
	const char *name = kernel_interfaces[crew->kernel].name;
	int state = await_end(run);

	if (state == XRT_RUN_TIMEOUT)
		give_up("XRT gave up on a run of %s, which timed out", name);
	if (state != XRT_RUN_COMPLETED)
		give_up("a run of %s ended in XRT's state %d", name, state);
	XRT(BOSync, run->answers.handle, XRT_FROM_DEVICE, (run->n_answers + 1) * sizeof(Beat), 0);

	Beat receipt = run->answers.beats[run->n_answers];

	if (FROM_FIELD(RECEIPT_MAGIC, receipt) != FPGA_MAGIC ||
		FROM_FIELD(RECEIPT_KERNEL, receipt) != crew->kernel)
		give_up("the xclbin's %s does not answer as fpgaml's does", name);
	if (FROM_FIELD(RECEIPT_VERSION, receipt) != FPGA_VERSION)
		give_up("the xclbin's %s has version %d, and this fpgaml needs %d; build it again", name,
				(int) FROM_FIELD(RECEIPT_VERSION, receipt), FPGA_VERSION);
	if (FROM_FIELD(RECEIPT_BUS_ERROR, receipt))
		give_up("the card's memory gave %s an error", name);
	return receipt;
}

/* Only a unit that is held exclusively has registers to read, so a run without work asks it. */
static void
check_unit(Crew *crew, Unit *unit)
{
	const KernelInterface *kernel = &kernel_interfaces[crew->kernel];

	for (int a = 0; kernel->arguments[a].name; a++)
		if (xrt.KernelArgOffset(unit->kernel, a) !=
			(uint32_t) argument_offset(kernel, &kernel->arguments[a]))
			give_up("the xclbin's %s has other registers than this fpgaml's; build it again",
					kernel->name);

	Region nothing = open_argument(unit, DATA_ARGUMENT, 1);
	Run run = run_open(unit, nothing);

	run_prepare(crew, &run, crew->kernel == SCORE_KERNEL, 0);
	run_start(crew, &run, (uint32_t[FPGA_MAX_ARGUMENTS]){0});

	uint64_t sizes = FROM_FIELD(RECEIPT_SIZES, await_receipt(crew, &run));

	for (int s = 0; kernel->sizes[s].name; s++, sizes >>= FPGA_SIZE_BITS)
	{
		uint16_t size = (uint16_t) sizes;

		if (!size_is_valid(&kernel->sizes[s], size) ||
			(unit != crew->units && size != crew->sizes[s]))
			give_up("the xclbin's %s has %s = %d, which this fpgaml cannot drive", kernel->name,
					kernel->sizes[s].name, size);
		crew->sizes[s] = size;
	}
	run_close(&run);
	region_close(&nothing);
}

bool
crew_enlist(Crew *crew, Card *card, const Xclbin *xclbin)
{
	uint32_t *known_sizes = card->sizes[crew->kernel];

	crew->run_cycles = (uint64_t) xclbin->megahertz * RUN_MICROSECONDS;
	for (int u = 0; u < xclbin->n_units[crew->kernel]; u++)
	{
		const XclbinUnit *described = &xclbin->units[crew->kernel][u];
		XrtHandle kernel = xrt.PLKernelOpen(card->handle, xclbin->uuid, described->name);

		if (!kernel)
			return false;
		crew->units[crew->n_units] =
			(Unit){.card = card,
				   .kernel = kernel,
				   .data_group = xrt.KernelArgGroupId(kernel, DATA_ARGUMENT)};
		crew->memory = LESSER(crew->memory, described->memory / MEMORY_SHARE);
		if (known_sizes[0] == 0)
			check_unit(crew, &crew->units[crew->n_units]);
		else
			memcpy(crew->sizes, known_sizes, sizeof(crew->sizes));
		crew->n_units++;
	}
	memcpy(known_sizes, crew->sizes, sizeof(crew->sizes));
	return true;
}

void
crew_dismiss(Crew *crew, int first_unit)
{
	while (crew->n_units > first_unit)
		XRT(KernelClose, crew->units[--crew->n_units].kernel);
}

static Unit *
first_with_same_memory(Crew *crew, const Unit *unit)
{
	Unit *first = crew->units;

	while (first->card != unit->card || first->data_group != unit->data_group)
		first++;
	return first;
}

bool
crew_assign(Crew *crew, Arena arena, size_t n_beats, void (*fill)(void *context, Beat *beats),
			void *context)
{
	size_t data_bytes = n_beats * sizeof(Beat);
	int n_units = 0;

	crew->arena = arena;
	for (Unit *unit = crew->units; n_units < crew->n_units; unit++, n_units++)
	{
		if (first_with_same_memory(crew, unit) != unit)
			continue;
		if ((n_units > 0 && data_bytes > memory_left(arena.job) / 2) ||
			!arena_charge(arena, data_bytes))
			break;
		unit->data = open_argument(unit, DATA_ARGUMENT, n_beats);
		if (n_units == 0)
			fill(context, unit->data.beats);
		else
			memcpy(unit->data.beats, crew->units[0].data.beats, data_bytes);
		if (!job_poll(arena.job))
			break;
		XRT(BOSync, unit->data.handle, XRT_TO_DEVICE, data_bytes, 0);
	}
	if (!job_ok(arena.job))
	{
		crew_release(crew);
		return false;
	}
	for (int turn = 0; turn < RUNS_PER_UNIT; turn++)
		for (Unit *unit = crew->units; unit < crew->units + n_units; unit++)
			crew->runs[crew->n_runs++] = run_open(unit, first_with_same_memory(crew, unit)->data);
	return true;
}

void
crew_release(Crew *crew)
{
	while (crew->n_runs > 0)
		run_close(&crew->runs[--crew->n_runs]);
	for (int u = 0; u < crew->n_units; u++)
		region_close(&crew->units[u].data);
	crew->next = 0;
	crew->max_query_beats = crew->max_answers = 0;
}

bool
crew_afford(Crew *crew, size_t n_query_beats, size_t n_answers)
{
	n_query_beats = GREATER(n_query_beats, crew->max_query_beats);
	n_answers = GREATER(n_answers, crew->max_answers);

	size_t added_bytes =
		(n_query_beats - crew->max_query_beats + n_answers - crew->max_answers) * sizeof(Beat);
	size_t n_affordable =
		added_bytes > 0 ? memory_left(crew->arena.job) / 2 / added_bytes : MAX_RUNS;

	if (n_affordable == 0)
		return false;
	while ((size_t) crew->n_runs > n_affordable)
		run_close(&crew->runs[--crew->n_runs]);
	crew->max_query_beats = n_query_beats;
	crew->max_answers = n_answers;
	return arena_charge(crew->arena, crew->n_runs * added_bytes);
}

/* More runs have more overhead, and fewer make the host wait longer for the first. The root evens
 * that. */
double
crew_share_of(const Crew *crew, double cycles_left, double all_cycles)
{
	double longest = (double) crew->run_cycles,
		   shortest = sqrt(all_cycles * longest * OVERHEAD_SHARE);

	return fmin(fmax(cycles_left / crew->n_runs / TURNS, shortest), longest);
}

int
crew_next(Crew *crew)
{
	Run *run = &crew->runs[crew->next];

	if (run->is_started)
	{
		crew->cycles += FROM_FIELD(RECEIPT_CYCLES, await_receipt(crew, run));
		run->receiver.take_answers(run->receiver.context, crew->next, run->answers.beats);
	}
	return crew->next;
}

Beat *
crew_prepare(Crew *crew, size_t n_query_beats, size_t n_answers)
{
	Run *run = &crew->runs[crew->next];

	assert(n_query_beats <= crew->max_query_beats && n_answers <= crew->max_answers);
	run_prepare(crew, run, n_query_beats, n_answers);
	return run->queries.beats;
}

void
crew_start(Crew *crew, const uint32_t *numbers, size_t n_query_beats, Receiver receiver)
{
	Run *run = &crew->runs[crew->next];

	assert(n_query_beats <= run->queries.n_beats);
	run->receiver = receiver;
	if (n_query_beats > 0)
		XRT(BOSync, run->queries.handle, XRT_TO_DEVICE, n_query_beats * sizeof(Beat), 0);
	run_start(crew, run, numbers);
	crew_skip(crew);
}

void
crew_skip(Crew *crew)
{
	crew->next = (crew->next + 1) % crew->n_runs;
}

void
crew_drain(Crew *crew)
{
	for (Run *run = crew->runs; run < crew->runs + crew->n_runs; run++)
		if (run->is_started)
			await_end(run);
}

void
crew_finish(Crew *crew)
{
	for (int r = 0; r < crew->n_runs; r++)
	{
		crew_next(crew);
		crew_skip(crew);
		note_progress();
	}
	crew->next = 0;
}
