#include "base/job.h"

#include <math.h>
#include <time.h>

#include "base/arena.h"
#include "base/threads.h"

void
job_begin(Job *job, size_t memory_limit)
{
	*job = (Job){.n_threads = 1,
				 .simd = simd_supported(),
				 .deadline = INFINITY,
				 .memory_limit = memory_limit,
				 .owner = pthread_self()};
}

/* Safe at any moment on the owner's thread, also from inside the interrupted() hook. */
void
job_end(Job *job)
{
	job_fail(job, JOB_CANCELLED);
	threads_stop(job);
	arena_close_all(job);
}

double
job_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec + 1e-9 * (double) now.tv_nsec;
}

bool
job_fail(Job *job, JobStatus status)
{
	JobStatus expected = JOB_OK;

	/* A cancel overrides the failures that callers recover from. */
	if (status == JOB_CANCELLED)
		atomic_store(&job->status, status);
	else
		atomic_compare_exchange_strong(&job->status, &expected, status);
	return false;
}

bool
job_recover(Job *job, JobStatus status)
{
	return atomic_compare_exchange_strong(&job->status, &status, JOB_OK);
}

bool
job_poll(Job *job)
{
	if (!job_ok(job))
		return false;
	if (job->interrupted && pthread_equal(pthread_self(), job->owner) &&
		job->interrupted(job->host))
		return job_fail(job, JOB_CANCELLED);
	if (isfinite(job->deadline) && job_clock() >= job->deadline)
		return job_fail(job, JOB_OUT_OF_TIME);
	return true;
}
