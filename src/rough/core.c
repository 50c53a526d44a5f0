#include "rough/core.h"

#include "rough/buckets.h"
#include "rough/pairs.h"

static bool
has_nulls(const Table *table)
{
	for (int c = 0; c < table->n_columns; c++)
		if (table->columns[c].null_state != NO_STATE)
			return true;
	return false;
}

bool
find_core(Arena arena, Backend *backend, const CoreRequest *request, Core *core)
{
	const Table *table = backend->table;
	int n_attributes = table->n_columns - 1;

	*core = (Core){NEW_ARRAY(arena, AttributeRole, n_attributes), 0};
	if (!core->roles)
		return false;

	/* Where rows match only their equals, matching is transitive, and hashing finds it. */
	if (!request->nulls_match || !has_nulls(table))
		return core_by_buckets(arena.job, table, request, core);
	if (request->detailed || request->definition != DISCERNIBILITY)
		return core_by_pairs(arena.job, table, request, core);

	bool *in_core = NEW_ARRAY(arena, bool, n_attributes);

	if (!in_core || !backend->find_core(backend, true, in_core))
		return false;
	for (int a = 0; a < n_attributes; a++)
		core->roles[a].in_core = in_core[a];
	return true;
}
