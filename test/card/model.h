/*
 * The scoring kernel in software: its answers, and the cycles that it would take with a steady
 * memory. It stands in for the RTL where that is too slow to simulate, as at a U50's size.
 */
#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "count/fixed.h"

#include "unit.h"

#define FIELD(name, beat) ((uint64_t) ((beat) >> name##_LOW) & low_bits(name##_BITS))

class ModelledScorer : public ComputeUnit
{
  public:
	/* The file `sizes` has them, in the order of interface.h. */
	ModelledScorer(Memory &memory, unsigned bank) : memory(memory), bank(bank)
	{
		std::ifstream file(state_file("sizes"));

		for (uint64_t &size : sizes)
			insist(bool(file >> size), "a modelled kernel has its sizes");
		n_lanes = sizes[SIZE_LANES];
		n_words = sizes[SIZE_SLICES] * FPGA_SLICE_BEATS * 2;
	}

	void run(const std::vector<uint32_t> &registers) override
	{
		memcpy(&given, &registers[FPGA_FIRST_ARGUMENT / 4],
			   registers.size() * 4 - FPGA_FIRST_ARGUMENT);
		answers.clear();
		used.clear();
		counted_depth = scored_depth = 0;
		now = written = 0;
		work();
		answers.push_back(receipt());
		memcpy(memory.reach(bank, given.answers, answers.size() * sizeof(Beat)), answers.data(),
			   answers.size() * sizeof(Beat));
	}

  private:
	using Beat = unsigned __int128;
	using Words = std::vector<uint64_t>;

	/* From kernels/fpga/timing.svh, the reader and the writer. */
	static constexpr double HANDSHAKE_CYCLES = 5, COUNT_PATH_CYCLES = 19, TERM_PATH_CYCLES = 92;
	static constexpr double WRITER_QUEUE = 256, STAGE_CYCLES = 8;
	static constexpr double BURST_OVERHEAD = MEMORY_LATENCY + HANDSHAKE_CYCLES;
	static constexpr double CYCLES_PER_ANSWER = (FPGA_BURST_BEATS + 3.0) / FPGA_BURST_BEATS;
	static constexpr uint64_t REMEMBERED_TERMS = 1 << 20, EVEN_LANES = UINT64_MAX / 3;

	/* The file `used` tells tests which of the kernel's features a job has reached. */
	void note_use(const std::string &feature, bool is_used)
	{
		if (is_used && used.insert(feature).second)
			std::ofstream(state_file("used"), std::ios::app) << feature << '\n';
	}

	void work()
	{
		uint64_t address = given.queries, n_beats = given.numbers.n_query_beats;

		counted = 0;
		filled = (double) (n_beats + sizes[SIZE_TERMS]) + BURST_OVERHEAD;
		while (n_beats > 0)
		{
			load(address, n_beats);
			counted += (double) n_beats + BURST_OVERHEAD + STAGE_CYCLES;
			run_stage(sections[FPGA_TO_STAGE].at(0));
			address += n_beats * sizeof(Beat);
			n_beats = FIELD(STAGE_NEXT_BEATS, sections[FPGA_TO_STAGE][0]);
		}
		if (!answers.empty())
			written = std::max(now, written) + answers.size() % FPGA_BURST_BEATS + BURST_OVERHEAD;
	}

	void run_stage(Beat stage)
	{
		uint64_t n_chunks = FIELD(STAGE_CHUNKS, stage), n_beats = FIELD(STAGE_CHUNK_BEATS, stage);
		uint64_t rows = FIELD(STAGE_HAS_OWN_ROWS, stage) ? given.queries : given.data;
		double loading = n_beats + BURST_OVERHEAD, counting = FIELD(STAGE_INSTRUCTIONS, stage) + 3;

		kept.clear();
		note_use("later_rows", rows == given.data && FIELD(STAGE_FIRST_BEAT, stage) > 0);
		for (size_t group = 0; group < n_lanes / FPGA_GROUP_LANES && n_chunks == 0; group++)
			for (size_t node = 0; node < sections[FPGA_TO_NODES + group].size(); node++)
				memcpy(counts_of(node) + group * FPGA_GROUP_LANES,
					   &sections[FPGA_TO_NODES + group][node], sizeof(Beat));
		for (uint64_t chunk = 0; chunk < n_chunks; chunk++)
		{
			load(rows + (FIELD(STAGE_FIRST_BEAT, stage) + chunk * n_beats) * sizeof(Beat), n_beats);
			counted += chunk == 0 ? loading : std::max(loading, counting);
			if (chunk > 0 && FIELD(HEADER_BEGINS_ROUND, header))
				end_round(FIELD(STAGE_PASSES, stage), false);
			count_chunk(FIELD(STAGE_INSTRUCTIONS, stage));
		}
		counted += n_chunks > 0 ? counting : 0;
		end_round(FIELD(STAGE_PASSES, stage), true);
	}

	/* The finisher takes the counts over, once it is done with those before. */
	void end_round(size_t n_passes, bool is_last)
	{
		counted += (double) sizes[SIZE_SLICES] + COUNT_PATH_CYCLES;
		now = counted = std::max({counted, now, n_passes > 0 ? filled : 0});
		is_last_round = is_last;
		n_summed = 0;
		note_use("rounds", !is_last);
		note_use("counts_ahead", n_passes == 0 && scored_depth > 0 && counted_depth > scored_depth);
		note_use("sent_counts", n_passes == 0);
		if (n_passes == 0)
			send_counts();
		for (size_t pass = 0; pass < n_passes; pass++)
			score_tails(sections[FPGA_TO_PASSES].at(pass));
		if (n_passes > 0)
			now += TERM_PATH_CYCLES + (double) n_lanes;
		nodes.clear();
	}

	void load(uint64_t address, size_t n_beats)
	{
		auto *beat = (const Beat *) memory.reach(bank, address, n_beats * sizeof(Beat));

		for (const Beat *end = beat + n_beats; beat < end; beat += 1 + FIELD(HEADER_BEATS, *beat))
		{
			sections[FIELD(HEADER_TARGET, *beat)].assign(beat + 1,
														 beat + 1 + FIELD(HEADER_BEATS, *beat));
			header = *beat;
		}
	}

	uint32_t *counts_of(size_t node)
	{
		insist(node < sizes[SIZE_NODE_BLOCKS] * FPGA_BLOCK_NODES, "the nodes fit the kernel");
		nodes.resize(std::max(nodes.size(), (node + 1) * n_lanes));
		return &nodes[node * n_lanes];
	}

#ifdef __x86_64__
	__attribute__((target("avx512f,avx512vpopcntdq"), optimize("O3"))) static uint32_t
	count_common_in_vectors(const Words &a, const Words &b)
	{
		uint64_t count = 0;

		for (size_t word = 0; word < a.size(); word++)
			count += __builtin_popcountll(a[word] & b[word]);
		return (uint32_t) count;
	}
#endif

	static uint32_t count_common(const Words &a, const Words &b)
	{
		uint32_t count = 0;

#ifdef __x86_64__
		if (__builtin_cpu_supports("avx512vpopcntdq"))
			return count_common_in_vectors(a, b);
#endif
		for (size_t word = 0; word < a.size(); word++)
			count += count_bits(a[word] & b[word]);
		return count;
	}

	void count_chunk(size_t n_instructions)
	{
		auto *instructions = (const uint16_t *) sections[FPGA_TO_INSTRUCTIONS].data();
		std::vector<Words> planes(sections[FPGA_TO_PLANES].size(), Words(n_words)), held(n_lanes);
		std::vector<Words> stack(BIT(INSTRUCTION_DEPTH_BITS), Words(n_words));
		const Words all(n_words, UINT64_MAX);
		size_t n_held = 0, node = 0;

		for (size_t plane = 0; plane < planes.size(); plane++)
			for (size_t word = 0; word < n_words; word += 2)
				memcpy(&planes[plane][word], &sections[FPGA_TO_PLANES + word / 2][plane],
					   sizeof(Beat));
		for (const uint16_t *at = instructions; at < instructions + n_instructions; at++)
		{
			size_t depth = FIELD(INSTRUCTION_DEPTH, *at);
			const Words &plane = planes.at(FIELD(INSTRUCTION_PLANE, *at));
			const Words &parent =
				depth == 0 ? all : stack[depth - !FIELD(INSTRUCTION_NARROWS, *at)];
			uint64_t flip = -FIELD(INSTRUCTION_INVERTS, *at);
			Words &mask = stack[depth];

			for (size_t word = 0; word < n_words; word++)
				mask[word] = parent[word] & (plane[word] ^ flip);
			if (FIELD(INSTRUCTION_HOLDS, *at))
				held[n_held++ % n_lanes] = mask;
			if (!FIELD(INSTRUCTION_COUNTS, *at))
				continue;

			uint32_t *counts = counts_of(node++);

			counted_depth = std::max(counted_depth, depth);
			for (size_t lane = 0; lane < n_lanes; lane++)
				counts[lane] += count_common(mask, held[lane]) << FIELD(HEADER_POWER, header);
		}
	}

	/* The writer sends whole bursts, one after the other. A full queue holds the kernel up. */
	void answer(Beat beat, double path_cycles)
	{
		answers.push_back(beat);
		if (answers.size() % FPGA_BURST_BEATS != 0)
			return;
		written = std::max(written, now + path_cycles) + FPGA_BURST_BEATS * CYCLES_PER_ANSWER;
		now = std::max(now, written - WRITER_QUEUE * CYCLES_PER_ANSWER);
	}

	void send_counts()
	{
		for (size_t first = 0; first < n_lanes; first += FPGA_GROUP_LANES)
			for (size_t at = first; at < nodes.size(); at += n_lanes, now++)
			{
				Beat beat;

				memcpy(&beat, &nodes[at], sizeof(beat));
				answer(beat, 0);
			}
	}

	/* Appends the counts of the cells under a node, for the first `size` of these places. */
	void invert(Beat pass, const size_t *places, size_t size, size_t node, int depth)
	{
		if (size == 0)
		{
			node += depth == 0 ? FIELD(PASS_ROOT, pass) : 0;
			node &= low_bits(FPGA_NODE_BITS);
			cells.insert(cells.end(), &nodes.at(node * n_lanes), &nodes[node * n_lanes] + n_lanes);
			return;
		}

		Beat column = sections[FPGA_TO_COLUMNS][places[size - 1]];
		size_t start = cells.size(), n_planes = FIELD(COLUMN_PLANES, column);
		const Beat *offsets = &sections[FPGA_TO_OFFSETS][FIELD(COLUMN_FIRST_PLANE, column)];

		/* The cell's highest plane tells its trie. */
		bool is_lower = depth == 0 && places[size - 1] < FIELD(PASS_FIRST_TOP, pass);
		size_t parent = depth > 0  ? node
						: is_lower ? FIELD(PASS_ROOT, pass)
								   : FIELD(PASS_TOP_ROOT, pass);

		for (size_t p = 0; p < n_planes; p++)
			invert(pass, places, size - 1,
				   parent + (size_t) (offsets[p] >> (depth + is_lower) * FPGA_NODE_BITS),
				   depth + is_lower + 1);

		size_t last = cells.size(), each = (last - start) / n_planes;

		invert(pass, places, size - 1, node, depth);
		for (size_t state = start; state < last; state += each)
			for (size_t at = 0; at < each; at++)
				cells[last + at] -= cells[state + at];
	}

	int64_t compute_term(uint32_t count, Beat prior) const
	{
		int scale = (int) given.numbers.scale;

		return given.numbers.is_entropy ? entropy_term(count, scale)
										: gamma_term(count, FIELD(PRIOR_VALUE, prior),
													 -(int64_t) FIELD(PRIOR_TERM, prior), scale);
	}

	void add_terms(Beat prior, uint64_t ends)
	{
		std::vector<int64_t> &terms =
			known_terms[{FIELD(PRIOR_VALUE, prior), given.numbers.scale, given.numbers.is_entropy}];
		uint64_t total = 0, n_occupied = 0;

		for (size_t lane = 0; lane < n_lanes; lane++)
		{
			for (size_t at = lane; at < cells.size(); at += n_lanes)
			{
				while (terms.size() <= cells[at] && cells[at] < REMEMBERED_TERMS)
					terms.push_back(compute_term((uint32_t) terms.size(), prior));
				total +=
					cells[at] < terms.size() ? terms[cells[at]] : compute_term(cells[at], prior);
				n_occupied += cells[at] != 0;
			}
			if (ends >> lane & 1)
				add_sum(std::exchange(total, 0), std::exchange(n_occupied, 0));
		}
	}

	void add_sum(uint64_t total, uint64_t n_occupied)
	{
		insist(is_last_round || n_summed < sizes[SIZE_NODE_BLOCKS] * FPGA_BLOCK_NODES,
			   "the sums of a round fit the kernel");
		kept.resize(std::max(kept.size(), n_summed + 1));

		auto &[all_terms, all_occupied] = kept[n_summed++];

		all_terms += total;
		all_occupied += n_occupied;
		if (is_last_round)
			answer((Beat) all_terms << SUM_TERMS_LOW | (Beat) all_occupied << SUM_OCCUPIED_LOW,
				   TERM_PATH_CYCLES);
	}

	double tail_cycles(uint64_t ends) const
	{
		size_t cycles = 0;

		for (auto cell = cells.begin(); cell != cells.end(); cell += (long) n_lanes)
			cycles += *std::max_element(cell, cell + (long) n_lanes) >> given.numbers.term_bits
						  ? FPGA_GROUP_LANES
						  : 1;
		return (double) std::max(cycles, (ends & EVEN_LANES) == 0 ? n_lanes / 2 : n_lanes);
	}

	void score_tails(Beat pass)
	{
		size_t size = FIELD(PASS_TAIL, pass), places[FPGA_MAX_TAIL];

		scored_depth = size;
		std::iota(places, places + size, 0);
		places[size - 1] = FIELD(PASS_FIRST_TOP, pass);
		note_use("split_tails", size > 1 && places[size - 1] >= size);
		while (places[size - 1] < FIELD(PASS_COLUMNS, pass))
		{
			size_t prior = FIELD(PASS_FIRST_PRIOR, pass), p;

			for (p = 0; p < size; p++)
				prior += FIELD(COLUMN_PRIORS, sections[FPGA_TO_COLUMNS].at(places[p])) >>
							 p * PASS_FIRST_PRIOR_BITS &
						 low_bits(PASS_FIRST_PRIOR_BITS);
			cells.clear();
			invert(pass, places, size, 0, 0);
			now += tail_cycles(FIELD(PASS_ENDS, pass));
			add_terms(sections[FPGA_TO_PRIORS].at(prior * FPGA_PRIOR_BEATS),
					  FIELD(PASS_ENDS, pass));
			for (p = 0; p + 1 < size && places[p] + 1 == places[p + 1]; p++)
				places[p] = p;
			places[p]++;
		}
	}

	Beat receipt() const
	{
		Beat beat = (Beat) FPGA_MAGIC << RECEIPT_MAGIC_LOW |
					(Beat) FPGA_VERSION << RECEIPT_VERSION_LOW |
					(Beat) SCORE_KERNEL << RECEIPT_KERNEL_LOW |
					(Beat) (uint64_t) std::max(now, written) << RECEIPT_CYCLES_LOW;

		for (int s = 0; s < FPGA_MAX_SIZES; s++)
			beat |= (Beat) sizes[s] << (RECEIPT_SIZES_LOW + s * FPGA_SIZE_BITS);
		return beat;
	}

	Memory &memory;
	unsigned bank;
	uint64_t sizes[FPGA_MAX_SIZES];
	size_t n_lanes, n_words;
	std::map<std::tuple<uint64_t, uint32_t, uint32_t>, std::vector<int64_t>> known_terms;

	/* The run in hand. */
	struct
	{
		uint64_t data, answers, queries;
		ScoreNumbers numbers;
	} given;
	std::vector<Beat> sections[1 << HEADER_TARGET_BITS], answers;
	std::vector<uint32_t> nodes, cells;
	Beat header = 0; /* the last that was loaded */
	std::vector<std::pair<uint64_t, uint64_t>>
		kept; /* terms and occupied cells, of the rounds so far */
	size_t n_summed = 0;
	std::set<std::string> used;
	size_t counted_depth = 0, scored_depth = 0; /* of the tries */
	bool is_last_round = false;

	/* The cycles up to which the counter, the finisher, the fill and the writer are busy. */
	double counted = 0, now = 0, filled = 0, written = 0;
};
