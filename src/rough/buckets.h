/* The core in linear time, where NULL is a value like any other. */
#ifndef FPGAML_BUCKETS_H
#define FPGAML_BUCKETS_H

#include "rough/core.h"

/* core->roles comes zeroed. */
extern bool core_by_buckets(Job *job, const Table *table, const CoreRequest *request, Core *core);

#endif
