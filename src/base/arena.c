/*
 * Each allocation is a block of its own from malloc(), charged to the job's budget and marked with
 * its arena's number. So an arena costs nothing to open, and blocks can be resized and freed
 * singly.
 */
#include "base/arena.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE 64

/* Two huge pages, so that one at least lies wholly inside the block. */
#define HUGE_PAGE_THRESHOLD ((size_t) 4 << 20)

/* Precedes each allocation. A job's blocks form one list, the newest first. */
typedef struct Block
{
	struct Block *previous;
	struct Block *next;
	size_t size; /* with this header */
	uint64_t arena;
	uint64_t newest_arena; /* when it joined the list; no block after it is of a later one */
	uint64_t padding; /* keeps malloc's alignment; the header asks for none, as palloc gives less */
} Block;

/* Guards every job's list and figures. Hot loops do not allocate, so one lock is enough. */
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static void
link_block(Job *job, Block *block)
{
	pthread_mutex_lock(&blocks_lock);
	block->newest_arena = job->n_arenas;
	block->previous = NULL;
	block->next = job->blocks;
	if (block->next)
		block->next->previous = block;
	job->blocks = block;
	pthread_mutex_unlock(&blocks_lock);
}

static void
unlink_block(Job *job, Block *block)
{
	pthread_mutex_lock(&blocks_lock);
	if (block->previous)
		block->previous->next = block->next;
	else
		job->blocks = block->next;
	if (block->next)
		block->next->previous = block->previous;
	pthread_mutex_unlock(&blocks_lock);
}

/* Fails the job unless it may have this many more bytes. The caller holds the lock. */
static bool
fits(Job *job, double bytes)
{
	double total = (double) job->memory_used + bytes;

	if (total <= (double) job->memory_limit)
		return true;
	job->memory_needed = total;
	return job_fail(job, JOB_OVER_BUDGET);
}

/* Books the change in a block's size, if the budget allows it. */
static bool
charge(Job *job, size_t old_size, size_t new_size)
{
	pthread_mutex_lock(&blocks_lock);
	assert(old_size <= job->memory_used);

	bool granted = new_size <= old_size || fits(job, (double) (new_size - old_size));

	if (granted)
	{
		job->memory_used += new_size - old_size;
		job->memory_peak = GREATER(job->memory_peak, job->memory_used);
	}
	pthread_mutex_unlock(&blocks_lock);
	return granted;
}

/* Huge pages pay for tables that are read again and again, but not where each byte is used once. */
static void
advise_huge_pages(char *memory, size_t size)
{
	size_t offset = (uintptr_t) memory % (size_t) sysconf(_SC_PAGESIZE);

	if (size >= HUGE_PAGE_THRESHOLD)
		madvise(memory - offset, size + offset, MADV_HUGEPAGE);
}

static Block *
obtain(Job *job, Block *old, size_t size, bool zeroed)
{
	if (!job->reallocate)
		return zeroed ? calloc(1, size) : realloc(old, size);

	Block *block = job->reallocate(job->host, old, size);

	return block && zeroed ? memset(block, 0, size) : block;
}

static void
release(Job *job, Block *block)
{
	unlink_block(job, block);
	charge(job, block->size, 0);
	if (job->reallocate)
		job->reallocate(job->host, block, 0);
	else
		free(block);
}

Arena
arena_open(Job *job)
{
	return (Arena){job, ++job->n_arenas};
}

bool
arena_close(Arena arena)
{
	for (Block *block = arena.job->blocks, *next; block; block = next)
	{
		/* This block and all after it are older than the arena. */
		if (block->newest_arena < arena.id)
			break;
		next = block->next;
		if (block->arena == arena.id)
			release(arena.job, block);
	}
	return job_ok(arena.job);
}

void
arena_close_all(Job *job)
{
	for (Block *block = job->blocks, *next; block; block = next)
	{
		next = block->next;
		release(job, block);
	}
}

static void *
allocate(Arena arena, void *memory, size_t count, size_t size, bool zeroed)
{
	Job *job = arena.job;
	Block *old = memory ? (Block *) memory - 1 : NULL;
	size_t old_size = old ? old->size : 0;
	size_t new_size = LESSER(multiply_saturating(count, size), SIZE_MAX / 2) + sizeof(Block);

	if (!job_ok(job) || !charge(job, old_size, new_size))
		return NULL;
	if (old)
		unlink_block(job, old);

	Block *block = obtain(job, old, new_size, zeroed);

	if (!block)
	{
		if (old)
			link_block(job, old);
		charge(job, new_size, old_size);
		job_fail(job, JOB_OUT_OF_MEMORY);
		return NULL;
	}
	block->size = new_size; /* NOLINT(clang-analyzer-unix.Malloc): never of size 0 */
	block->arena = arena.id;
	link_block(job, block);

	return block + 1;
}

void *
arena_alloc(Arena arena, size_t count, size_t size)
{
	return allocate(arena, NULL, count, size, true);
}

void *
arena_resize(Arena arena, void *memory, size_t count, size_t size)
{
	return allocate(arena, memory, count, size, false);
}

void *
arena_alloc_aligned(Arena arena, size_t count, size_t size)
{
	size_t bytes = LESSER(multiply_saturating(count, size), SIZE_MAX / 2);
	char *memory = arena_resize(arena, NULL, bytes + CACHE_LINE, 1);

	if (!memory)
		return NULL;
	advise_huge_pages(memory, bytes);
	return memory + (-(uintptr_t) memory % CACHE_LINE);
}

void *
arena_grow(Arena arena, void *memory, size_t *capacity, size_t needed, size_t size)
{
	/* Spare room counts against the budget, so large arrays grow in smaller steps. */
	size_t step = *capacity * size < HUGE_PAGE_THRESHOLD / 16 ? *capacity : *capacity / 4;
	size_t wanted = GREATER(needed, GREATER(*capacity + step, 4));
	void *grown = allocate(arena, memory, wanted, size, !memory);

	if (!grown)
		return memory;
	*capacity = wanted;
	return grown;
}

void
arena_free(Arena arena, void *memory)
{
	if (memory)
		release(arena.job, (Block *) memory - 1);
}

bool
arena_charge(Arena arena, size_t bytes)
{
	Block *token = arena_alloc(arena, 0, 1);

	if (!token || !charge(arena.job, 0, bytes))
		return false;
	token[-1].size += bytes;
	return true;
}

size_t
memory_left(Job *job)
{
	pthread_mutex_lock(&blocks_lock);
	size_t left = job->memory_limit - LESSER(job->memory_used, job->memory_limit);

	pthread_mutex_unlock(&blocks_lock);
	return left;
}

bool
memory_require(Job *job, double bytes)
{
	pthread_mutex_lock(&blocks_lock);
	bool granted = fits(job, bytes);

	pthread_mutex_unlock(&blocks_lock);
	return granted;
}
