/* Memory from a job's budget. An arena names a group of blocks that are freed together. */
#ifndef FPGAML_ARENA_H
#define FPGAML_ARENA_H

#include "base/job.h"

typedef struct Arena
{
	Job *job;
	uint64_t id;
} Arena;

#define NEW_ARRAY(arena, type, count) ((type *) arena_alloc(arena, count, sizeof(type)))
#define NEW(arena, type) NEW_ARRAY(arena, type, 1)
#define NEW_UNZEROED(arena, type, count) ((type *) arena_resize(arena, NULL, count, sizeof(type)))

/* Makes room for `needed` items in an array that grows; false if there is none. */
#define RESERVE(arena, array, capacity, needed)                                                    \
	((needed) <= (capacity) ||                                                                     \
	 ((array) = arena_grow(arena, array, &(capacity), needed, sizeof(*(array))),                   \
	  (needed) <= (capacity)))

/* Arenas are opened and closed outside parallel_for(). The other functions work on any thread. */
extern Arena arena_open(Job *job);

/* Frees the arena's blocks; it can be used again. Returns job_ok(), to end a function with. */
extern bool arena_close(Arena arena);
extern void arena_close_all(Job *job);

/* Zeroed memory, aligned as the allocator's own is; NULL once the job has failed. */
extern void *arena_alloc(Arena arena, size_t count, size_t size);

/* Memory on a cache line, for vector loads. It is not zeroed, and only arena_close() frees it. */
extern void *arena_alloc_aligned(Arena arena, size_t count, size_t size);

/* Like realloc(): new bytes are not zeroed, and a failure leaves the block as it was. */
extern void *arena_resize(Arena arena, void *memory, size_t count, size_t size);

/* For RESERVE(). Returns the array, moved or not. */
extern void *arena_grow(Arena arena, void *memory, size_t *capacity, size_t needed, size_t size);
extern void arena_free(Arena arena, void *memory);

/* Counts memory that is held elsewhere, such as in the worker, until the arena is closed. */
extern bool arena_charge(Arena arena, size_t bytes);

extern size_t memory_left(Job *job);

/* Fails the job, before any work is spent, unless this many more bytes fit its budget. */
extern bool memory_require(Job *job, double bytes);

#endif
