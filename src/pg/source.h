/* Reads a relation or a query through SPI, as the caller, in the caller's snapshot. */
#ifndef FPGAML_SOURCE_H
#define FPGAML_SOURCE_H

#include "pg/call.h"
#include "pg/collector.h"

/* Checks the source and the options, and reads no row. */
extern Layout *source_open(const ReadOptions *options);

/* A row's values are at its fields' `attribute`. What it allocates goes with the row. */
typedef void (*RowFunction)(void *context, const Datum *values, const bool *nulls);

extern void source_scan(const Layout *layout, RowFunction take_row, void *context);
extern Collector *source_read(Call *call, const Layout *layout);

#endif
