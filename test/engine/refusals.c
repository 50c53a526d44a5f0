#include "refusals.h"

#include <execinfo.h>
#include <stdlib.h>

#define STACK_DEPTH 8
#define MAX_STACKS 65536

typedef struct Stack
{
	uint64_t hash;
	uint64_t job_number; /* of the last job that came here */
	size_t n_in_job;
	size_t n_refusals;
} Stack;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Stack stacks[MAX_STACKS];
static Job *job_in_hand;
static uint64_t job_number;
static size_t max_per_stack;
static JobStatus refused_as;

static Stack *
current_stack(void)
{
	void *frames[STACK_DEPTH];
	uint64_t hash = 0;

	for (int i = backtrace(frames, STACK_DEPTH) - 1; i >= 0; i--)
		hash = mix_bits(hash ^ (uintptr_t) frames[i]);
	for (size_t probe = 0; probe < MAX_STACKS; probe++)
	{
		Stack *stack = &stacks[(hash + probe) % MAX_STACKS];

		if (stack->hash != 0 && stack->hash != hash)
			continue;
		stack->hash = hash;
		if (stack->job_number != job_number)
			stack->n_in_job = 0;
		stack->job_number = job_number;
		return stack;
	}
	abort();
}

static bool
is_refused(void)
{
	if (refused_as != JOB_OK)
		return false;

	Stack *stack = current_stack();
	size_t turn = stack->n_in_job++;

	if (turn >= max_per_stack || turn < stack->n_refusals / 2)
		return false;

	/* The first failure sticks, so the arena cannot put its own in its place. */
	refused_as = stack->n_refusals++ % 2 ? JOB_OVER_BUDGET : JOB_OUT_OF_MEMORY;
	job_fail(job_in_hand, refused_as);
	return true;
}

static void *
reallocate(void *host, void *block, size_t size)
{
	if (size == 0)
	{
		free(block);
		return NULL;
	}
	pthread_mutex_lock(&lock);
	bool refused = is_refused();

	pthread_mutex_unlock(&lock);
	return refused ? NULL : realloc(block, size);
}

void
refuse_next_allocation(Job *job, size_t per_stack)
{
	job_in_hand = job;
	job_number++;
	max_per_stack = per_stack;
	refused_as = JOB_OK;
	job->reallocate = reallocate;
}

JobStatus
refusal(void)
{
	return refused_as;
}
