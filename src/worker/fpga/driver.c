/* Cards stay open. Their units are held only for one table, so that others can reprogram them. */
#include <stdio.h>
#include <string.h>

#include "worker/fpga/pairs.h"
#include "worker/fpga/scores.h"

static Assignment assigned;
static Crew crews[N_FPGA_KERNELS];
static FpgaScorer scorer;

static int
list(const char *paths, DeviceInfo devices[MAX_DEVICES])
{
	const char *no_card = find_cards();
	Xclbin xclbin = {0};

	if (no_card)
	{
		snprintf(devices[0].note, sizeof(devices[0].note), "%s", no_card);
		return 1;
	}

	/* The scoring kernel's file, which comes last, speaks for both. */
	const char *trouble = NULL;
	int n_units[N_FPGA_KERNELS] = {0};

	for (int k = N_FPGA_KERNELS - 1; k >= 0 && !trouble; k--)
	{
		xclbin_close(&xclbin);
		trouble = xclbin_open(paths, k, &xclbin);
		n_units[k] = xclbin.n_units[k];
	}
	for (DeviceInfo *info = devices; info < devices + n_cards; info++)
	{
		*info =
			(DeviceInfo){.available = !trouble, .is_accelerator = !trouble && !xclbin.is_emulated};
		snprintf(info->name, sizeof(info->name), "%d: %s", (int) (info - devices),
				 xclbin.is_emulated ? "simulated card" : "XRT card");
		if (trouble)
			snprintf(info->note, sizeof(info->note), "%s", trouble);
		else
			snprintf(info->note, sizeof(info->note),
					 "%s%d scoring and %d core compute units at %u MHz, for %s",
					 xclbin.is_emulated ? "simulated, not hardware; " : "", n_units[SCORE_KERNEL],
					 n_units[CORE_KERNEL], xclbin.megahertz, xclbin.platform);
	}
	xclbin_close(&xclbin);
	return n_cards;
}

/* All of the card's units, or none. */
static bool
enlist_card(Card *card, const Xclbin *xclbin)
{
	int n_before[] = {crews[SCORE_KERNEL].n_units, crews[CORE_KERNEL].n_units};

	if (crew_enlist(&crews[SCORE_KERNEL], card, xclbin) &&
		crew_enlist(&crews[CORE_KERNEL], card, xclbin))
		return true;
	for (int k = 0; k < N_FPGA_KERNELS; k++)
		crew_dismiss(&crews[k], n_before[k]);
	return false;
}

/* Programs the card, unless it still has this xclbin, and enlists its units. */
static bool
take_card(Card *card, const Xclbin *xclbin)
{
	if (memcmp(card->loaded, xclbin->uuid, UUID_BYTES) == 0 && enlist_card(card, xclbin))
		return true;
	*card = (Card){.handle = card->handle};
	if (xrt.DeviceLoadXclbin(card->handle, xclbin->image) != 0)
		return false;
	memcpy(card->loaded, xclbin->uuid, UUID_BYTES);
	return enlist_card(card, xclbin);
}

/* XRT's driver frees a dead process's buffers before it waits for that process's runs. */
static void
drain(void)
{
	for (int k = 0; k < N_FPGA_KERNELS; k++)
		crew_drain(&crews[k]);
}

static void
load(const Assignment *assignment, Reply *reply)
{
	Xclbin xclbin;
	const char *trouble = xclbin_open(assignment->xclbin,
									  assignment->finds_core ? CORE_KERNEL : SCORE_KERNEL, &xclbin);
	char numbers[4 * MAX_CARDS] = "";
	int n_taken = 0;

	if (trouble || (trouble = find_cards()))
		give_up("%s", trouble);
	assigned = *assignment;
	for (int k = 0; k < N_FPGA_KERNELS; k++)
		crews[k] = (Crew){.kernel = k, .memory = assignment->device_bytes};
	drain_before_ending(drain);
	for (int c = 0; c < n_cards; c++, note_progress())
		if ((c == assignment->device || assignment->takes_all) && take_card(&cards[c], &xclbin))
			sprintf(numbers + strlen(numbers), n_taken++ > 0 ? ", %d" : "%d", c);
	if (n_taken == 0)
		give_up("no card took the xclbin, which is for %s: each has another platform, or is in use "
				"with another xclbin",
				xclbin.platform);
	snprintf(reply->device_name, sizeof(reply->device_name), "%s: %s card%s", numbers,
			 xclbin.is_emulated ? "simulated" : "XRT", n_taken > 1 ? "s" : "");
	xclbin_close(&xclbin);
	scorer = (FpgaScorer){.crew = &crews[SCORE_KERNEL],
						  .table = assignment->table,
						  .bitmaps = assignment->bitmaps,
						  .on_card = arena_open(assignment->arena.job),
						  .own.arena = assignment->arena};
	reply->limits.layers = fpga_layer_limits(scorer.crew, assignment->table);
	reply->limits.takes_pairs = fpga_takes_pairs(&crews[CORE_KERNEL], assignment->table);
}

static bool
score_layer(LayerQuery *query)
{
	return fpga_score_layer(&scorer, query);
}

static void
compare_all_pairs(bool nulls_match, bool *in_core)
{
	fpga_find_core(assigned.arena.job, &crews[CORE_KERNEL], assigned.table, nulls_match, in_core);
}

static uint64_t
count_cycles(void)
{
	return crews[SCORE_KERNEL].cycles + crews[CORE_KERNEL].cycles;
}

static void
unload(void)
{
	for (int k = 0; k < N_FPGA_KERNELS; k++)
	{
		crew_release(&crews[k]);
		crew_dismiss(&crews[k], 0);
	}
	drain_before_ending(NULL);
}

const Driver fpga_driver = {.list = list,
							.load = load,
							.score_layer = score_layer,
							.find_core = compare_all_pairs,
							.unload = unload,
							.count_cycles = count_cycles};
