/* Comes first in every file that sees the server. */
#ifndef FPGAML_SERVER_H
#define FPGAML_SERVER_H

#include "postgres.h"

/* The library hides its symbols. Before PostgreSQL 16, nothing marks those that must show. */
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

#include "fmgr.h"

#define SQL_FUNCTION(name)                                                                         \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	PG_FUNCTION_INFO_V1(name)

#endif
