// Turns the cells' counts into answers. Cells queue, since one with a large count in any lane takes
// a cycle for each lane of a group. A tail's sums then leave one lane a cycle, joined by head, or two
// if no head ends at an even lane. The next tail cannot end before they have left.
`include "interface.svh"
`include "timing.svh"

module finisher #(
	parameter LANES = 8,
	parameter TERMS = 128
) (
	input logic clock, reset,
	input logic is_idle, // drops all that is in the pipelines
	input logic [5:0] scale,
	input logic [3:0] term_bits,
	input logic is_entropy,

	input logic loads,
	input logic [`HEADER_TARGET_BITS-1:0] load_target,
	input logic [`NODE_BITS-1:0] load_address,
	input logic [`BEAT_BITS-1:0] loaded,

	// The tables of terms are shared evenly among the priors.
	input logic start_filling,
	output logic is_filling,

	input logic has_cell, ends_tail, ends_round,
	input logic [$clog2(`PRIORS)-1:0] prior,
	input logic [LANES-1:0] ends,
	input logic [LANES*`COUNT_BITS-1:0] counts,
	output logic is_crowded,

	input logic answers_crowded,
	output logic answer_valid, has_finished,
	output logic [`BEAT_BITS-1:0] answer
);
	localparam DEPTH = 512, DEPTH_BITS = $clog2(DEPTH);
	localparam PRIOR_BITS = $clog2(`PRIORS), TERM_BITS = $clog2(TERMS);
	localparam CELL_BITS = 2 + PRIOR_BITS + LANES + LANES * `COUNT_BITS;
	localparam [LANES-1:0] EVEN_LANES = {LANES / 2{2'b01}};
	localparam GROUP_TOTALS = `GROUP_LANES * `SUM_TERMS_BITS;
	localparam GROUP_OCCUPIED = `GROUP_LANES * `SUM_OCCUPIED_BITS;

	// Into the queue.
	logic [TERM_BITS-1:0] small_mask, filled;
	logic [CELL_BITS-1:0] pushed;
	logic [LANES-1:0] large_lanes;
	logic pushes;

	(* ram_style = "block", no_rw_check *) logic [CELL_BITS:0] queue[DEPTH];
	logic [DEPTH_BITS-1:0] head, tail;
	logic [DEPTH_BITS:0] level;

	// Out of it.
	logic [CELL_BITS:0] popped;
	logic has_popped, is_large, is_tails_last, is_rounds_last;
	logic [PRIOR_BITS-1:0] popped_prior;
	logic [LANES-1:0] popped_ends;
	logic [LANES*`COUNT_BITS-1:0] popped_counts;
	logic [$clog2(`GROUP_LANES)-1:0] turn, late_turn;
	logic [$clog2(LANES)-1:0] to_wait;

	// What the groups get.
	logic fills, looks_up, computes, prior_valid;
	logic [PRIOR_BITS-1:0] prior_number;
	logic [TERM_BITS-1:0] first_term;
	logic [LANES*`COUNT_BITS-1:0] cell_counts;
	logic [$clog2(`PRIORS*`PRIOR_BEATS)-1:0] prior_address;
	logic [`PRIOR_VALUE_BITS-1:0] prior_value;
	logic [`PRIOR_TERM_BITS-1:0] prior_term;

	// What they give.
	logic [LANES*`SUM_TERMS_BITS-1:0] totals, tails_totals;
	logic [LANES*`SUM_OCCUPIED_BITS-1:0] n_occupied, tails_occupied;
	logic [LANES-1:0] summed_ends, tails_ends;
	logic [$clog2(LANES)-1:0] leaving;
	logic [`SUM_TERMS_BITS-1:0] even_total, odd_total, leaving_total, joined_total, next_total;
	logic [`SUM_OCCUPIED_BITS-1:0] even_occupied, odd_occupied, leaving_occupied, joined_occupied;
	logic is_summed, are_paired, has_left, ends_pair, ends_head;

	wire is_last_turn = !is_large || &turn;
	wire goes = has_popped && !answers_crowded && !(is_last_turn && is_tails_last && to_wait != 0);
	wire ends_cell = goes && is_last_turn;
	wire [$clog2(LANES)-1:0] even = leaving & ~1, odd = leaving | 1;
	wire pops = level != 0 && (!has_popped || ends_cell);
	wire unused = ^{load_address, loaded};

	assign {is_large, is_tails_last, is_rounds_last, popped_prior, popped_ends, popped_counts} = popped;

	always_ff @(posedge clock) begin
		if (pushes) queue[tail] <= {large_lanes != 0, pushed};
		if (pops) popped <= queue[head];
	end

	always_ff @(posedge clock) begin
		small_mask <= ~({TERM_BITS{1'b1}} << term_bits);
		{pushes, pushed} <= {has_cell, ends_tail, ends_round, prior, ends, counts};
		for (int l = 0; l < LANES; l++)
			large_lanes[l] <= (counts[l*`COUNT_BITS+:`COUNT_BITS] & ~(`COUNT_BITS'(small_mask))) != 0;

		if (pushes) tail <= tail + 1;
		if (pops) head <= head + 1;
		if (pushes != pops) level <= pushes ? level + 1 : level - 1;
		is_crowded <= level >= DEPTH / 2;
		has_popped <= pops || (has_popped && !ends_cell);
		if (goes && is_large) turn <= turn + 1;
		if (ends_cell && is_tails_last)
			to_wait <= {(popped_ends & EVEN_LANES) != 0, {$clog2(LANES) - 1{1'b1}}};
		else if (to_wait != 0) to_wait <= to_wait - 1;
		if (is_idle) {head, tail, level, has_popped, turn, to_wait} <= 0;
	end

	always_ff @(posedge clock) begin
		if (is_filling) {filled, is_filling} <= {filled + 1'b1, !(&filled)};
		if (start_filling) {filled, is_filling} <= {TERM_BITS'(0), 1'b1};
		if (reset) is_filling <= 0;

		{fills, looks_up, computes} <= {is_filling, goes && !is_large, goes && is_large};
		late_turn <= turn;
		prior_number <= is_filling ? PRIOR_BITS'(filled >> term_bits) : popped_prior;
		first_term <= is_filling ? filled : TERM_BITS'(popped_prior) << term_bits;
		cell_counts <= popped_counts;
		for (int l = 0; l < LANES; l += `GROUP_LANES)
			if (is_filling)
				cell_counts[l*`COUNT_BITS+:`COUNT_BITS] <= `COUNT_BITS'({filled & small_mask});

		prior_valid <= loads && load_target == `TO_PRIORS;
		prior_address <= load_address[$clog2(`PRIORS*`PRIOR_BEATS)-1:0];
		{prior_value, prior_term} <= {loaded[`PRIOR_VALUE], loaded[`PRIOR_TERM]};
	end

	for (genvar g = 0; g < LANES / `GROUP_LANES; g++) begin : group
		term_group #(TERMS) terms (
			.clock, .scale, .is_entropy, .prior_valid, .prior_address, .prior_value, .prior_term,
			.fills, .looks_up, .computes, .turn(late_turn), .prior_number, .first_term,
			.counts(cell_counts[g*`BEAT_BITS+:`BEAT_BITS]), .restarts(is_summed || is_idle),
			.totals(totals[g*GROUP_TOTALS+:GROUP_TOTALS]),
			.n_occupied(n_occupied[g*GROUP_OCCUPIED+:GROUP_OCCUPIED])
		);
	end
	delay #(1 + LANES, 1 + `TERM_GROUP_CYCLES) pass_ends (
		clock, {ends_cell && is_tails_last, popped_ends}, {is_summed, summed_ends}
	);
	delay #(1, 4 + `TERM_GROUP_CYCLES + LANES) pass_last (
		clock, ends_cell && is_rounds_last, has_finished
	);
	adder #(`SUM_TERMS_BITS) adder (
		.a(leaving_total), .b(answer_valid ? 0 : joined_total), .carry(1'b0), .sum(next_total)
	);

	always_comb begin
		answer = 0;
		answer[`SUM_TERMS] = joined_total;
		answer[`SUM_OCCUPIED] = joined_occupied;
	end

	always_ff @(posedge clock) begin
		if (is_summed) {tails_totals, tails_occupied, tails_ends} <= {totals, n_occupied, summed_ends};
		if (is_summed) are_paired <= (summed_ends & EVEN_LANES) == 0;
		leaving <= is_summed ? 0 : are_paired ? odd + 1 : leaving + 1;
		has_left <= is_idle || (!is_summed && (has_left || &(are_paired ? odd : leaving)));

		even_total <= tails_totals[even*`SUM_TERMS_BITS+:`SUM_TERMS_BITS];
		even_occupied <= tails_occupied[even*`SUM_OCCUPIED_BITS+:`SUM_OCCUPIED_BITS];
		odd_total <= tails_totals[odd*`SUM_TERMS_BITS+:`SUM_TERMS_BITS];
		odd_occupied <= tails_occupied[odd*`SUM_OCCUPIED_BITS+:`SUM_OCCUPIED_BITS];
		ends_pair <= !has_left && tails_ends[are_paired ? odd : leaving];
		if (has_left || leaving[0]) {even_total, even_occupied} <= 0;
		if (has_left || !(leaving[0] || are_paired)) {odd_total, odd_occupied} <= 0;
		{leaving_total, leaving_occupied} <= {even_total + odd_total, even_occupied + odd_occupied};
		ends_head <= ends_pair;

		// Lanes after the last end are empty.
		joined_total <= next_total;
		joined_occupied <= (answer_valid ? 0 : joined_occupied) + leaving_occupied;
		answer_valid <= ends_head;
		if (is_idle) {joined_total, joined_occupied, answer_valid} <= 0;
	end
endmodule
