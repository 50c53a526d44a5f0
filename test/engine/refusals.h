/*
 * Refuses allocations in turn. An allocation is known by its call stack, and by how many came from
 * that stack before it in the same job. Each is refused once by the system and once by the budget.
 */
#ifndef FPGAML_REFUSALS_H
#define FPGAML_REFUSALS_H

#include "base/job.h"

/* Refuses the job's first allocation that is still to be tried, of the first few of each stack. */
extern void refuse_next_allocation(Job *job, size_t per_stack);

/* How that job's allocation was refused; JOB_OK if none was. */
extern JobStatus refusal(void);

#endif
