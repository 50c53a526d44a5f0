/* A table as a time series: each column's earlier values become columns too. */
#ifndef FPGAML_SERIES_H
#define FPGAML_SERIES_H

#include "pg/layout.h"

/* The reading arguments, with `order_by` at this number and `partition_by` and `lags` after it. */
extern ReadOptions series_options(FunctionCallInfo fcinfo, int number);

/* As source_open(), with the lagged fields after the others. */
extern Layout *series_open(const ReadOptions *options);

#endif
