#include "pg/backends.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "device/automatic.h"
#include "pg/result.h"
#include "pg/settings.h"

static WorkerProcess worker;

/* Under auto, a connection looks for an accelerator until it has found that there is none. */
static bool no_accelerator;

static void
stop_worker(int code, Datum argument)
{
	worker_stop(&worker);
}

static WorkerProcess *
prepare_worker(void)
{
	static char program[MAXPGPATH];

	if (!worker.program)
	{
		join_path_components(program, pkglib_path, "fpgaml_worker");
		on_proc_exit(stop_worker, 0);
		worker.program = program;
	}
	worker.timeout = settings_device_timeout();
	return &worker;
}

/* Drivers' messages are in no known encoding. */
static char *
printable(const char *text)
{
	char *copy = pnstrdup(text, MAX_TEXT);

	for (char *c = copy; *c; c++)
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	return copy;
}

void
raise_device_failure(void)
{
	ereport(
		ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
		errmsg("backend \"%s\" failed: %s", backend_names[settings_device().backend],
			   printable(worker.failure)),
		errhint(
			"Try again, or set fpgaml.backend to auto or cpu. The server's log may have the driver's own messages."));
}

Backend *
backend_open(Call *call, const Table *table)
{
	DeviceChoice choice = settings_device();
	Backend *cpu = cpu_backend_open(call->arena, table);

	call_check(call);
	if (choice.backend == BACKEND_CPU || (choice.backend == BACKEND_AUTO && no_accelerator))
		return cpu;
	if (choice.backend == BACKEND_AUTO)
		call->automatic = automatic_open(call->arena, cpu, prepare_worker(), &choice);
	else
		call->device = device_open(call->arena, cpu, prepare_worker(), &choice);
	call_check(call);
	if (call->automatic)
		return &call->automatic->backend;
	if (call->device)
		return &call->device->backend;

	/* A new worker will see a driver that is installed in the meantime. */
	worker_stop(&worker);
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("backend \"%s\" is not available: %s", backend_names[choice.backend],
			   printable(worker.failure)),
		errhint(
			"fpgaml_devices() lists what there is. Set fpgaml.backend to auto to run without it."));
}

void
backend_report(Call *call)
{
	const Automatic *automatic = call->automatic;
	const Device *device = automatic ? automatic->device : call->device;

	if (automatic && automatic->none_found && automatic->choice.name[0] == '\0')
		no_accelerator = true;
	if (automatic && automatic->failed)
		ereport(WARNING, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("the device failed, and the call went on on the CPU: %s",
					   printable(worker.failure)));
	if (device && device->n_core_rows > 0)
		call_add_phase(call, "device", device->backend.name, device->seconds,
					   "all pairs of %zu rows on %s", device->n_core_rows,
					   printable(device->info.name));
	else if (device)
		call_add_phase(call, "device", device->backend.name, device->seconds,
					   "%zu subsets on %s; %zu on the CPU", device->n_subsets,
					   printable(device->info.name),
					   device->n_subsets_passed_on + (automatic ? automatic->n_subsets_on_cpu : 0));
}

void
backend_release(const Call *call)
{
	if (call->automatic || call->device)
		worker_unload(&worker);
}

static void
add_device(ResultSet *result, BackendKind backend, const char *name, bool available,
		   const char *note)
{
	result_text(result, backend_names[backend]);
	result_text(result, name[0] == '\0' ? NULL : printable(name));
	result_value(result, BoolGetDatum(available));
	result_text(result, printable(note));
}

SQL_FUNCTION(fpgaml_devices);

Datum
fpgaml_devices(PG_FUNCTION_ARGS)
{
	ResultSet result = result_open(fcinfo);
	Call *call = call_begin();

	no_accelerator = false;
	add_device(&result, BACKEND_CPU, simd_name(call->job.simd), true,
			   psprintf("up to %d threads", call->job.n_threads));
	for (BackendKind backend = BACKEND_OPENCL; backend <= BACKEND_FPGA; backend++)
	{
		bool listed = list_devices(&call->job, prepare_worker(), backend);

		if (job_recover(&call->job, JOB_DEVICE_FAILED))
			add_device(&result, backend, "", false, worker.failure);
		call_check(call);
		for (int d = 0; listed && d < worker.exchange->n_devices; d++)
			add_device(&result, backend, worker.exchange->devices[d].name,
					   worker.exchange->devices[d].available, worker.exchange->devices[d].note);
	}
	call_discard(call);
	return (Datum) 0;
}
