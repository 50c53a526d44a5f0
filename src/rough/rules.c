/*
 * LEM2 (Grzymala-Busse), with ranges for bins as in MLEM2. For each decision, the goal is the rows
 * still to be covered. A rule grows by the condition that keeps most of the goal, until it covers
 * no forbidden row. Its spare conditions are then dropped and its ranges widened. At the end, so
 * are the rules that the others make spare.
 *
 * Certain rules cover the lower approximation. Below a confidence of 1, possible rules follow for
 * the rows whose matches have the decision at least that often. Sets of rows are bitmaps.
 */
#include "rough/rules.h"

#include <stdlib.h>

#include "base/sets.h"
#include "base/sort.h"
#include "table/dictionary.h"

/* Conditions are chosen on at most this many rows of the goal. */
#define MAX_TALLIED_ROWS 512

/* Beyond this share of the memory left, the bitmaps of conditions are made afresh. */
#define CACHE_SHARE 3

/* An attribute that the rule in hand can still have a condition on. */
typedef struct OpenAttribute
{
	int attribute;
	Column column;
	const uint64_t *words;
	uint64_t *tallies;
} OpenAttribute;

typedef struct Inducer
{
	Job *job;
	Arena arena; /* the result's */
	Arena cache;
	const Table *table;
	const Neighbourhoods *neighbourhoods;
	const RuleRequest *request;
	Rules *rules;
	size_t n_words; /* of a set of rows */

	Dictionary cached; /* conditions */
	uint64_t **bitmaps;
	size_t n_bitmap_slots;
	size_t max_bitmaps;

	size_t *first_state; /* per attribute, its place in the next two */
	uint64_t *state_weights;
	uint64_t *tallies;
	uint32_t *tallied_rows;
	OpenAttribute *open;

	uint32_t decision;
	uint64_t *own, *goal, *forbidden;     /* for the decision */
	uint64_t *kept, *intruding, *covered; /* for the rule in hand */
	Condition *conditions;
	int n_conditions;
	uint64_t *fixed; /* the attributes that its conditions leave one state */
} Inducer;

static uint32_t
wildcard_of(const Inducer *inducer, int attribute)
{
	return inducer->neighbourhoods->has_wildcards ? inducer->table->columns[attribute].null_state
												  : NO_STATE;
}

/* The rows that meet a condition; NULL if the job fails. */
static const uint64_t *
rows_meeting(Inducer *inducer, Condition condition)
{
	const Table *table = inducer->table;
	uint32_t n_known = inducer->cached.count, wildcard = wildcard_of(inducer, condition.attribute);
	uint32_t entry = dictionary_add_bytes(inducer->cache, &inducer->cached,
										  (Bytes){(const char *) &condition, sizeof(condition)});

	if (entry == NO_ENTRY ||
		!RESERVE(inducer->cache, inducer->bitmaps, inducer->n_bitmap_slots, (size_t) entry + 1))
		return NULL;
	if (entry < n_known)
		return job_ok(inducer->job) ? inducer->bitmaps[entry] : NULL;

	uint64_t *rows = inducer->bitmaps[entry] =
		NEW_ARRAY(inducer->cache, uint64_t, inducer->n_words);

	for (size_t row = 0; rows && row < table->n_rows && job_poll_at(inducer->job, row); row++)
	{
		uint32_t state = table_state(table, row, condition.attribute);

		rows[row / 64] |=
			(uint64_t) ((state >= condition.low && state <= condition.high) || state == wildcard)
			<< row % 64;
	}
	return rows;
}

/* Returns whether any row is left. */
static bool
narrow(Inducer *inducer, uint64_t *rows, Condition condition)
{
	const uint64_t *meeting = rows_meeting(inducer, condition);
	uint64_t any = 0;

	for (size_t w = 0, n_words = inducer->n_words; meeting && w < n_words; w++)
		any |= rows[w] &= meeting[w];
	return any != 0;
}

/* Those of the rows that meet the conditions, but for the one at `skipped`. Returns whether there
 * are any. */
static bool
select_rows(Inducer *inducer, const uint64_t *among, const Condition *conditions, int count,
			int skipped, uint64_t *rows)
{
	bool any = sets_meet(among, among, inducer->n_words);

	set_copy(rows, among, inducer->n_words);
	for (int i = 0; i < count && any; i++)
		any = i == skipped || narrow(inducer, rows, conditions[i]);
	return job_poll(inducer->job) && any;
}

static uint64_t
weigh_rows(const Inducer *inducer, const uint64_t *rows, const uint64_t *among)
{
	uint64_t weight = 0;

	for (size_t w = 0; w < inducer->n_words; w++)
		FOR_EACH_BIT(bit, rows[w] & among[w])
			weight += inducer->table->weights[w * 64 + bit];
	return weight;
}

static bool
is_implied(const Inducer *inducer, Condition condition)
{
	for (const Condition *held = inducer->conditions;
		 held < inducer->conditions + inducer->n_conditions; held++)
		if (held->attribute == condition.attribute && held->low >= condition.low &&
			held->high <= condition.high)
			return true;
	return false;
}

typedef struct Choice
{
	Condition condition;
	uint64_t kept;   /* of the goal */
	uint64_t weight; /* of all rows that meet it */
} Choice;

static void
consider(const Inducer *inducer, Choice offered, Choice *best)
{
	if ((offered.kept > best->kept ||
		 (offered.kept == best->kept && offered.weight < best->weight)) &&
		!is_implied(inducer, offered.condition))
		*best = offered;
}

/* Each half-line that begins or ends at a bin of the goal. */
static void
consider_ranges(const Inducer *inducer, int attribute, Choice *best)
{
	const uint64_t *tallies = inducer->tallies + inducer->first_state[attribute];
	const uint64_t *weights = inducer->state_weights + inducer->first_state[attribute];
	uint32_t last = inducer->request->n_bins[attribute] - 1;
	Choice below = {{attribute, 0, 0}, 0, 0}, above = {{attribute, 0, last}, 0, 0};

	for (uint32_t bin = 0; bin <= last; bin++)
	{
		below =
			(Choice){{attribute, 0, bin}, below.kept + tallies[bin], below.weight + weights[bin]};
		above = (Choice){{attribute, last - bin, last},
						 above.kept + tallies[last - bin],
						 above.weight + weights[last - bin]};
		if (tallies[bin] > 0)
			consider(inducer, below, best);
		if (tallies[last - bin] > 0)
			consider(inducer, above, best);
	}
}

static size_t
sample_kept_rows(Inducer *inducer)
{
	size_t step = divide_up(set_size(inducer->kept, inducer->n_words) + 1, MAX_TALLIED_ROWS),
		   count = 0, passed = 0;

	for (size_t w = 0; w < inducer->n_words; w++)
	{
		uint64_t word = inducer->kept[w];
		size_t n_here = word ? count_bits(word) : 0;

		for (size_t at = passed; count * step < passed + n_here; at++, word &= word - 1)
			if (at == count * step)
				inducer->tallied_rows[count++] = (uint32_t) (w * 64 + lowest_bit(word));
		passed += n_here;
	}
	return count;
}

/* Its `kept` is 0 if there is none. */
static Choice
choose_condition(Inducer *inducer)
{
	const Table *table = inducer->table;
	size_t n_rows = sample_kept_rows(inducer), n_open = 0;
	const uint32_t *rows = inducer->tallied_rows;
	OpenAttribute *open = inducer->open;
	Choice best = {.weight = 0};

	for (int a = 0; a < table->n_columns - 1; a++)
		if (!set_has(inducer->fixed, a))
			open[n_open++] =
				(OpenAttribute){a, table->columns[a], table_word(table, table->columns[a].word),
								inducer->tallies + inducer->first_state[a]};

	/* Row by row, so that no addition waits for the one before. */
	for (size_t i = 0; i < n_rows; i++)
		for (uint64_t a = 0, weight = table->weights[rows[i]], row = rows[i]; a < n_open; a++)
			open[a].tallies[column_state(&open[a].column, open[a].words[row])] += weight;
	for (const OpenAttribute *held = open; held < open + n_open; held++)
	{
		int a = held->attribute;
		uint32_t n_bins = inducer->request->n_bins[a];
		bool by_state = held->column.n_states <= n_rows;

		if (n_bins > 0)
			consider_ranges(inducer, a, &best);
		for (size_t i = 0; i < (by_state ? held->column.n_states : n_rows); i++)
		{
			uint32_t state =
				by_state ? (uint32_t) i : column_state(&held->column, held->words[rows[i]]);

			if (held->tallies[state] > 0 && state >= n_bins && state != wildcard_of(inducer, a))
				consider(inducer,
						 (Choice){{a, state, state},
								  held->tallies[state],
								  inducer->state_weights[inducer->first_state[a] + state]},
						 &best);
			held->tallies[state] = 0;
		}
	}
	return best;
}

static void
add_condition(Inducer *inducer, Condition condition)
{
	uint32_t wildcard = wildcard_of(inducer, condition.attribute);
	int at = 0;

	narrow(inducer, inducer->kept, condition);

	/* The goal's NULLs meet it too, but a rule for them must not depend on this attribute. */
	const uint64_t *nulls =
		wildcard == NO_STATE
			? NULL
			: rows_meeting(inducer, (Condition){condition.attribute, wildcard, wildcard});

	for (size_t w = 0; nulls && w < inducer->n_words; w++)
		inducer->kept[w] &= ~nulls[w];
	while (at < inducer->n_conditions && inducer->conditions[at].attribute != condition.attribute)
		at++;
	if (at < inducer->n_conditions)
		condition =
			(Condition){condition.attribute, GREATER(condition.low, inducer->conditions[at].low),
						LESSER(condition.high, inducer->conditions[at].high)};
	inducer->conditions[at] = condition;
	if (condition.low == condition.high)
		set_add(inducer->fixed, condition.attribute);
	inducer->n_conditions = GREATER(inducer->n_conditions, at + 1);
}

static void
grow_rule(Inducer *inducer)
{
	inducer->n_conditions = 0;
	set_clear(inducer->fixed, divide_up(inducer->table->n_columns, 64));
	set_copy(inducer->kept, inducer->goal, inducer->n_words);
	for (bool intruded = select_rows(inducer, inducer->forbidden, NULL, 0, -1, inducer->intruding);
		 intruded && job_poll(inducer->job);)
	{
		Choice choice = choose_condition(inducer);

		if (choice.kept == 0)
			break;
		add_condition(inducer, choice.condition);
		intruded = narrow(inducer, inducer->intruding, choice.condition);
	}
}

/* `intruding` has the forbidden rows that only this condition keeps out. */
static void
widen_range(Inducer *inducer, Condition *condition)
{
	uint32_t n_bins = inducer->request->n_bins[condition->attribute], low = 0, high = n_bins - 1;

	if (condition->low >= n_bins)
		return;
	FOR_EACH_MEMBER(row, inducer->intruding, inducer->n_words)
	{
		uint32_t state = table_state(inducer->table, row, condition->attribute);

		low = state < condition->low ? GREATER(low, state + 1) : low;
		high = state > condition->high ? LESSER(high, state - 1) : high;
	}
	*condition = (Condition){condition->attribute, low, high};
}

static int
compare_conditions(const void *a, const void *b)
{
	return COMPARE(((const Condition *) a)->attribute, ((const Condition *) b)->attribute);
}

static void
simplify_rule(Inducer *inducer)
{
	Condition *conditions = inducer->conditions;

	for (int i = 0; i < inducer->n_conditions;)
		if (select_rows(inducer, inducer->forbidden, conditions, inducer->n_conditions, i,
						inducer->intruding))
			widen_range(inducer, &conditions[i++]);
		else
			memmove(conditions + i, conditions + i + 1,
					(--inducer->n_conditions - i) * sizeof(Condition));
	qsort(conditions, inducer->n_conditions, sizeof(Condition), compare_conditions);
}

/* Sets `covered` to the rows that meet the rule's conditions. Bitmaps are dropped only here. */
static void
cover(Inducer *inducer, const Rule *rule)
{
	if (inducer->cached.count > inducer->max_bitmaps)
	{
		arena_close(inducer->cache);
		inducer->cached = (Dictionary){0};
		inducer->bitmaps = NULL;
		inducer->n_bitmap_slots = 0;
	}
	set_fill(inducer->intruding, inducer->n_words, inducer->table->n_rows);
	select_rows(inducer, inducer->intruding, rule->conditions, rule->n_conditions, -1,
				inducer->covered);
}

static void
add_rule(Inducer *inducer)
{
	Rules *rules = inducer->rules;
	Rule rule = {inducer->decision, inducer->conditions, inducer->n_conditions, 0, 0};

	cover(inducer, &rule);
	rule.support = weigh_rows(inducer, inducer->covered, inducer->own);
	rule.coverage = weigh_rows(inducer, inducer->covered, inducer->covered);
	for (size_t w = 0; w < inducer->n_words; w++)
		inducer->goal[w] &= ~inducer->covered[w];
	if (rule.support < inducer->request->min_support ||
		!reaches_level(rule.support, rule.coverage, inducer->request->min_confidence))
		return;
	rule.conditions = NEW_UNZEROED(inducer->arena, Condition, rule.n_conditions);
	if (rule.conditions && RESERVE(inducer->arena, rules->items, rules->capacity, rules->count + 1))
	{
		memcpy(rule.conditions, inducer->conditions, rule.n_conditions * sizeof(Condition));
		rules->items[rules->count++] = rule;
	}
}

static int
compare_rules(const void *context, uint32_t a, uint32_t b)
{
	const Rule *rules = context;

	return COMPARE(rules[b].support, rules[a].support);
}

/* Sorts the rules from `first` on, and drops, weakest first, those whose part of the goal others
 * cover. */
static void
drop_spare_rules(Inducer *inducer, size_t first)
{
	Arena scratch = arena_open(inducer->job);
	size_t count = inducer->rules->count - first, n_kept = 0;
	Rule *rules = inducer->rules->items + first, *sorted = NEW_UNZEROED(scratch, Rule, count);
	uint32_t *order = NEW_UNZEROED(scratch, uint32_t, count),
			 *n_covering = NEW_ARRAY(scratch, uint32_t, inducer->table->n_rows);

	if (n_covering)
		sort_indices(inducer->job, order, count, compare_rules, rules);
	for (size_t i = 0; i < count && job_ok(inducer->job); i++)
	{
		cover(inducer, &rules[i]);
		FOR_EACH_MEMBER(row, inducer->covered, inducer->n_words)
			n_covering[row]++;
	}
	for (size_t i = count; i-- > 0 && job_ok(inducer->job);)
	{
		bool needed = false;

		cover(inducer, &rules[order[i]]);
		FOR_EACH_MEMBER(row, inducer->covered, inducer->n_words)
			needed |= n_covering[row] == 1 && set_has(inducer->goal, row);
		FOR_EACH_MEMBER(row, inducer->covered, needed ? 0 : inducer->n_words)
			n_covering[row]--;
		if (needed)
			sorted[count - ++n_kept] = rules[order[i]];
	}
	if (n_kept > 0 && job_ok(inducer->job))
		memcpy(rules, sorted + count - n_kept, n_kept * sizeof(Rule));
	inducer->rules->count = first + n_kept;
	arena_close(scratch);
}

static void
mark_rows(Inducer *inducer, bool certain)
{
	const Neighbourhoods *neighbourhoods = inducer->neighbourhoods;
	uint64_t *sets[] = {inducer->own, inducer->goal, inducer->forbidden};

	for (int s = 0; s < 3; s++)
		set_clear(sets[s], inducer->n_words);
	for (size_t row = 0; row < inducer->table->n_rows && job_poll_at(inducer->job, row); row++)
	{
		bool own = row_decision(inducer->table, row) == inducer->decision,
			 settled = row_is_settled(neighbourhoods, row);
		uint64_t share =
			certain ? own : neighbourhood_share(neighbourhoods, row, inducer->decision);
		bool likely =
			share > 0 && (certain || reaches_level(share, neighbourhood_weight(neighbourhoods, row),
												   inducer->request->min_confidence));

		/* With wildcards, a rule for a row covers all its matches, however likely the decision is
		 * for those. */
		bool marks[] = {own, own && likely && settled == certain,
						neighbourhoods->has_wildcards ? share == 0 : !likely};

		for (int s = 0; s < 3; s++)
			sets[s][row / 64] |= (uint64_t) marks[s] << row % 64;
	}
}

static void
cover_goal(Inducer *inducer, bool certain)
{
	size_t first = inducer->rules->count;

	mark_rows(inducer, certain);
	while (sets_meet(inducer->goal, inducer->goal, inducer->n_words) && job_ok(inducer->job))
	{
		grow_rule(inducer);
		simplify_rule(inducer);
		add_rule(inducer);
	}
	if (inducer->rules->count > first + 1)
	{
		mark_rows(inducer, certain);
		drop_spare_rules(inducer, first);
	}
}

bool
find_rules(Arena arena, const Neighbourhoods *neighbourhoods, const RuleRequest *request,
		   Rules *rules)
{
	const Table *table = neighbourhoods->classes.table;
	Job *job = arena.job;
	Arena scratch = arena_open(job);
	Inducer inducer = {job,
					   arena,
					   arena_open(job),
					   table,
					   neighbourhoods,
					   request,
					   rules,
					   divide_up(table->n_rows, 64),
					   .first_state = NEW_ARRAY(scratch, size_t, table->n_columns)};
	uint64_t **sets[] = {&inducer.own,  &inducer.goal,      &inducer.forbidden,
						 &inducer.kept, &inducer.intruding, &inducer.covered};
	size_t n_states = 0;

	*rules = (Rules){0};
	for (int a = 0; inducer.first_state && a < table->n_columns - 1;
		 n_states += table->columns[a++].n_states)
		inducer.first_state[a] = n_states;
	for (size_t s = 0; s < sizeof(sets) / sizeof(sets[0]); s++)
		*sets[s] = NEW_ARRAY(scratch, uint64_t, inducer.n_words);
	inducer.state_weights = NEW_ARRAY(scratch, uint64_t, n_states);
	inducer.tallies = NEW_ARRAY(scratch, uint64_t, n_states);
	inducer.tallied_rows = NEW_ARRAY(scratch, uint32_t, MAX_TALLIED_ROWS);
	inducer.conditions = NEW_ARRAY(scratch, Condition, table->n_columns);
	inducer.fixed = NEW_ARRAY(scratch, uint64_t, divide_up(table->n_columns, 64));
	inducer.open = NEW_ARRAY(scratch, OpenAttribute, table->n_columns);
	inducer.max_bitmaps =
		memory_left(job) / CACHE_SHARE / (inducer.n_words * sizeof(uint64_t) + 100);
	for (int a = 0; a < table->n_columns - 1 && job_poll(job); a++)
		for (size_t row = 0; row < table->n_rows && job_poll_at(job, row); row++)
			inducer.state_weights[inducer.first_state[a] + table_state(table, row, a)] +=
				table->weights[row];
	for (; inducer.decision < neighbourhoods->classes.n_decisions && job_poll(job);
		 inducer.decision++)
	{
		cover_goal(&inducer, true);
		if (request->min_confidence < 1)
			cover_goal(&inducer, false);
	}
	arena_close(inducer.cache);
	return arena_close(scratch);
}
