/* What the worker asks of each kind of device. Any failure ends the process, through give_up(). */
#ifndef FPGAML_DRIVER_H
#define FPGAML_DRIVER_H

#include "device/protocol.h"

/* A table for a device to work on. The job is cancelled when the connection asks for a stop. */
typedef struct Assignment
{
	Arena arena;
	const Table *table;
	int device;
	size_t device_bytes;
} Assignment;

typedef struct Driver
{
	int (*list)(DeviceInfo devices[MAX_DEVICES]);
	DeviceLimits (*load)(const Assignment *assignment);
	void (*score_subsets)(const SubsetBatch *batch);
	void (*find_core)(bool nulls_match, bool *in_core);
	void (*unload)(void);
} Driver;

extern const Driver opencl_driver;

/* Gives up for NULL. */
extern void *need(void *memory);

/* For good: a library that then runs out of memory ends the process. */
extern void limit_memory(size_t bytes);

extern _Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
