/* Writes a batch as the stages of kernels/fpga/interface.h. */
#ifndef FPGAML_FPGA_STAGES_H
#define FPGAML_FPGA_STAGES_H

#include "worker/fpga/runs.h"

/* Returns how many beats it took. */
extern size_t write_batch(const Dealer *dealer, const Batch *batch, Beat *queries,
						  ScoreNumbers *numbers);

#endif
