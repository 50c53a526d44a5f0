/*
 * Runs the tests whose names contain the argument, and reports them in TAP. FPGAML_DEVICE, which is
 * as the setting fpgaml.device, makes an OpenCL device their backend; with FPGAML_XCLBIN too, an
 * FPGA card.
 */
#include "harness.h"

#include <setjmp.h>

#include "device/device.h"

#define MAX_TESTS 200

typedef struct Registered
{
	const char *name;
	void (*body)(Test *);
	int n_rounds;
} Registered;

static Registered tests[MAX_TESTS];
static int n_tests;
static jmp_buf on_failure;
static WorkerProcess worker = {WORKER_PROGRAM, 600};

void
register_test(const char *name, void (*body)(Test *), int n_rounds)
{
	if (n_tests == MAX_TESTS)
		abort();
	tests[n_tests++] = (Registered){name, body, n_rounds};
}

void
fail_test(const char *file, int line, const char *condition)
{
	printf("# %s:%d: %s\n", file, line, condition);
	longjmp(on_failure, 1);
}

void
draw_machine(Test *test)
{
	test->job->simd = draw(test, SIMD_SCALAR, simd_supported());
	test->job->n_threads = draw(test, 1, 4);
}

Backend *
open_backend(Test *test, const Table *table)
{
	Backend *cpu = checked(cpu_backend_open(test->arena, table));
	const char *name = getenv("FPGAML_DEVICE");

	if (!name)
		return cpu;

	/* Now and then the device is too small for the table, or for the counts that it would keep. */
	DeviceChoice choice = {BACKEND_OPENCL, name,
						   test->round % 3 == 1 ? BIT(12 + test->round % 7) : SIZE_MAX, false};

	/* A card leaves all of a table that it cannot hold to the CPU. */
	if (getenv("FPGAML_XCLBIN"))
		choice = (DeviceChoice){BACKEND_FPGA, name, SIZE_MAX, false, getenv("FPGAML_XCLBIN")};

	Device *device = device_open(test->arena, cpu, &worker, &choice);

	CHECK(device != NULL);
	return &device->backend;
}

static bool
passes_round(const Registered *registered, int round)
{
	static Job job;

	job_begin(&job, BIT(30));
	if (setjmp(on_failure) == 0)
		registered->body(&(Test){&job, arena_open(&job), mix_bits(round + 1), round});
	else
	{
		printf("# in round %d. %s\n", round, worker.failure);
		job_end(&job);
		return false;
	}
	job_end(&job);
	return job.memory_used == 0;
}

int
main(int argc, char **argv)
{
	/* Slow builds take a share of the rounds. */
	const char *percent = getenv("FPGAML_ROUNDS_PERCENT");
	int n_run = 0, n_failed = 0;

	for (const Registered *test = tests; test < tests + n_tests; test++)
	{
		long n_rounds =
			(long) divide_up(test->n_rounds * (percent ? strtol(percent, NULL, 10) : 100), 100);
		bool passed = true;

		if (argc > 1 && !strstr(test->name, argv[1]))
			continue;
		for (int round = 0; round < n_rounds && passed; round++)
			passed = passes_round(test, round);
		n_failed += !passed;
		printf("%sok %d - %s\n", passed ? "" : "not ", ++n_run, test->name);
		fflush(stdout);
	}
	worker_stop(&worker);
	printf("1..%d\n", n_run);
	return n_failed > 0 || n_run == 0;
}
