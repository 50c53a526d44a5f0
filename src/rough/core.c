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

	/* Where rows match only their equals, matching is transitive, and hashing finds it. */
	bool needs_pairs = request->nulls_match && has_nulls(table);
	bool by_backend = request->definition == DISCERNIBILITY &&
					  (backend->is_named || (needs_pairs && !request->detailed));
	bool *in_core = NEW_ARRAY(arena, bool, n_attributes);

	*core = (Core){NEW_ARRAY(arena, AttributeRole, n_attributes), 0};
	if (!core->roles)
		return false;
	if ((request->detailed || !by_backend) &&
		!(needs_pairs ? core_by_pairs : core_by_buckets)(arena.job, table, request, core))
		return false;
	if (by_backend && backend->find_core(backend, request->nulls_match, in_core))
		for (int a = 0; a < n_attributes; a++)
			core->roles[a].in_core = in_core[a];
	return job_ok(arena.job);
}
