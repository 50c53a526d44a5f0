/* What the rough-set functions and the aggregate have in common. */
#ifndef FPGAML_DECISION_TABLE_H
#define FPGAML_DECISION_TABLE_H

#include "pg/dataset.h"

/* Under the definition and the NULL policy of the dataset's options. */
extern Core dataset_core(Call *call, const Dataset *dataset, bool detailed);

/* The core's names, as a text[] in the current memory context. */
extern Datum core_names(const Dataset *dataset, const Core *core);

#endif
