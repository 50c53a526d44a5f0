/* The core from all pairs of rows, for where NULL matches every value. */
#ifndef FPGAML_PAIRS_H
#define FPGAML_PAIRS_H

#include "rough/core.h"

/* core->roles comes zeroed. */
extern bool core_by_pairs(Job *job, const Table *table, const CoreRequest *request, Core *core);

/* The CPU's Backend.find_core. */
extern bool pairs_find_core(Job *job, const Table *table, bool nulls_match, bool *in_core);

#endif
