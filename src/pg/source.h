/* Reads a relation or a query through SPI, as the caller, in the caller's snapshot. */
#ifndef FPGAML_SOURCE_H
#define FPGAML_SOURCE_H

#include "pg/call.h"
#include "pg/collector.h"

/* Checks the source and the options, and reads no row. */
extern Layout *source_open(const ReadOptions *options);

extern Collector *source_read(Call *call, const Layout *layout);

#endif
