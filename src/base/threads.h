/* A job's threads. They start on first use, with all signals blocked, and end with the job. */
#ifndef FPGAML_THREADS_H
#define FPGAML_THREADS_H

#include "base/job.h"

#define MAX_THREADS 256

/* `worker` is below the n_workers of the call, and no two tasks run at once with the same one. */
typedef void (*TaskFunction)(void *context, size_t task, int worker);

/*
 * Runs tasks 0 to n_tasks - 1 on up to n_workers threads, the caller's among them. Tasks are
 * dropped once the job fails. Returns job_ok().
 */
extern bool parallel_for(Job *job, int n_workers, size_t n_tasks, TaskFunction function,
						 void *context);

/* How many workers a loop deserves: it takes this long on one, and each needs this much memory. */
extern int threads_for(Job *job, double nanoseconds, size_t bytes_each);

extern int threads_available(void);
extern void threads_stop(Job *job);

#endif
