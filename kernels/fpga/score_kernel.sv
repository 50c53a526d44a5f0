// Local scores, after sections 4.1 to 4.3 of Miyagi and Takase. Queries go in waves, one to a lane:
// the lanes get their queries, the table streams past them, and their counts drain through the
// groups' calc-term pipelines. No state is kept from one run to the next.
//
// Query q of a wave goes to group q % GROUPS. The groups drain in step, so those queries that share
// a place in them have the same last cell, which is at least GROUPS - 1. Answers come by place,
// then by sum, then by group.
`include "interface.svh"
`include "timing.svh"

module score_kernel #(
	parameter GROUPS = 2,
	parameter GROUP_LANES = 2,
	parameter CELLS = 16,
	parameter PRIORS = 2
) (
	input logic clock, reset, start,
	output logic finished,
	input logic [63:0] data, queries,
	input logic [31:0] n_queries, n_priors, n_sums, n_data_beats, scale, is_entropy,

	output logic read_start,
	output logic [63:0] read_address,
	output logic [31:0] read_beats,
	input logic beat_valid, beat_is_last,
	input logic [`BEAT_BITS-1:0] beat,
	output logic answer_valid,
	output logic [`BEAT_BITS-1:0] answer,
	input logic answers_crowded
);
	localparam [2:0] IDLE = 0, CLEAR = 1, LOAD_PRIORS = 2, NEXT_WAVE = 3;
	localparam [2:0] LOAD_QUERIES = 4, COUNT = 5, DRAIN = 6, SETTLE = 7;
	localparam LANES = GROUPS * GROUP_LANES, BEAT_BYTES = `BEAT_BITS / 8;
	localparam CELL_BITS = $clog2(CELLS), PRIOR_BITS = $clog2(PRIORS);
	localparam PLACE_BITS = $clog2(GROUP_LANES), PART_BITS = $clog2(`QUERY_BEATS);
	localparam SETTLE_CYCLES = `CELL_CYCLES + GROUP_LANES + `COUNTER_CYCLES + `TERM_CYCLES + GROUPS + 2;

	logic [2:0] state;
	logic [63:0] next_queries;
	logic [31:0] queries_left;
	logic [15:0] n_received;
	logic [8:0] to_settle;
	logic [CELL_BITS-1:0] last_cells[GROUP_LANES];
	logic [CELL_BITS-1:0] cell_now, last_cell;
	logic [PLACE_BITS-1:0] place, last_place;
	logic [PRIOR_BITS-1:0] sum_now, last_sum;
	logic is_last_wave, has_drained;

	// What the groups get, a cycle later.
	logic is_row, is_prior, ends_sum;
	logic [GROUPS*`QUERY_BEATS-1:0] query_parts;
	logic [`LANE_BITS-1:0] lane_number;
	logic [$clog2(PRIORS*`PRIOR_BEATS)-1:0] prior_address;
	logic [`BEAT_BITS-1:0] passed_beat;
	logic [`ORDER_BITS-1:0] order;
	logic [`ROW_WEIGHT_BITS-1:0] operand;
	logic [PRIOR_BITS-1:0] sum_number;

	logic [GROUPS-1:0] summed, waiting;
	logic [GROUPS*`BEAT_BITS-1:0] sums, queue;

	wire [PLACE_BITS-1:0] loading_place = PLACE_BITS'(n_received >> (PART_BITS + $clog2(GROUPS)));
	wire [PLACE_BITS-1:0] next_place = state == DRAIN ? place + 1 : 0;
	wire loads_query = state == LOAD_QUERIES && beat_valid;
	wire drains = state == DRAIN && !answers_crowded;
	wire unused = ^{n_sums, scale, is_entropy};

	always_ff @(posedge clock) begin
		{read_start, finished} <= 0;
		n_received <= read_start ? 0 : n_received + 16'(beat_valid);
		is_last_wave <= queries_left <= LANES;
		last_sum <= PRIOR_BITS'(n_sums - 1);
		if (to_settle != 0) to_settle <= to_settle - 1;
		case (state)
			IDLE: begin
				{queries_left, cell_now, has_drained} <= {n_queries, CELL_BITS'(0), 1'b0};
				to_settle <= 9'(SETTLE_CYCLES);
				if (start && n_queries == 0) finished <= 1;
				else if (start) state <= CLEAR;
			end

			// This also flushes what a reset has left in the pipelines.
			CLEAR: begin
				if (!(&cell_now)) cell_now <= cell_now + 1;
				else if (to_settle == 0) begin
					{state, read_start, read_address} <= {LOAD_PRIORS, 1'b1, queries};
					read_beats <= n_priors * `PRIOR_BEATS;
				end
				next_queries <= queries + 64'(n_priors) * (`PRIOR_BEATS * BEAT_BYTES);
			end
			LOAD_PRIORS: if (beat_is_last) state <= NEXT_WAVE;
			NEXT_WAVE: begin
				{state, read_start, read_address} <= {LOAD_QUERIES, 1'b1, next_queries};
				read_beats <= (is_last_wave ? queries_left : LANES) * `QUERY_BEATS;
				queries_left <= is_last_wave ? 0 : queries_left - LANES;
				next_queries <= next_queries + 64'(LANES * `QUERY_BEATS * BEAT_BYTES);
			end
			LOAD_QUERIES: begin
				last_place <= loading_place;
				if (beat_is_last)
					{state, read_start, read_address, read_beats} <= {COUNT, 1'b1, data, n_data_beats};
			end
			COUNT: begin
				{place, sum_now, cell_now} <= 0;
				last_cell <= last_cells[next_place];
				if (beat_is_last) {state, has_drained} <= {DRAIN, 1'b1};
			end
			DRAIN: begin
				to_settle <= 9'(SETTLE_CYCLES);
				if (drains) cell_now <= cell_now == last_cell ? 0 : cell_now + 1;
				if (drains && cell_now == last_cell) begin
					sum_now <= sum_now == last_sum ? 0 : sum_now + 1;
					if (sum_now == last_sum) begin
						{place, last_cell} <= {next_place, last_cells[next_place]};
						if (place == last_place) state <= queries_left == 0 ? SETTLE : NEXT_WAVE;
					end
				end
			end
			default: if (to_settle == 0) {state, finished} <= {IDLE, 1'b1};
		endcase
		if (reset) {state, read_start, finished, has_drained} <= {IDLE, 3'b0};
	end

	always_ff @(posedge clock) begin
		if (loads_query && n_received[PART_BITS-1:0] == `PART_LAST_CELL)
			last_cells[loading_place] <= CELL_BITS'(beat[`QUERY_EXTRA]);

		is_row <= state == COUNT && beat_valid;
		is_prior <= state == LOAD_PRIORS && beat_valid;
		for (int i = 0; i < GROUPS * `QUERY_BEATS; i++)
			query_parts[i] <= loads_query && n_received % 16'(GROUPS * `QUERY_BEATS) == 16'(i);
		lane_number <= state == DRAIN ? `LANE_BITS'(place) : `LANE_BITS'(loading_place);
		prior_address <= n_received[$clog2(PRIORS*`PRIOR_BEATS)-1:0];
		passed_beat <= beat;
		operand <= state == COUNT ? beat[`ROW_WEIGHT] : `ROW_WEIGHT_BITS'(cell_now);
		{sum_number, ends_sum} <= {sum_now, drains && cell_now == last_cell};
		if (state == CLEAR) order <= `ORDER_CLEAR;
		else if (drains) order <= sum_now == last_sum ? `ORDER_TAKE : `ORDER_READ;
		else order <= state == COUNT && beat_valid && beat[`ROW_IS_LAST] ? `ORDER_COUNT : `ORDER_NONE;
	end

	for (genvar g = 0; g < GROUPS; g++) begin : group
		lane_group #(.LANES(GROUP_LANES), .CELLS(CELLS), .PRIORS(PRIORS)) lanes (
			.clock, .scale(scale[5:0]), .is_entropy(is_entropy[0]), .is_row, .is_prior,
			.query_part(query_parts[g*`QUERY_BEATS+:`QUERY_BEATS]), .lane_number, .prior_address,
			.beat(passed_beat), .order, .operand, .sum_number, .ends_sum,
			.answer_valid(summed[g]), .answer(sums[g*`BEAT_BITS+:`BEAT_BITS])
		);
	end

	assign {answer_valid, answer} = {waiting[0], queue[`BEAT_BITS-1:0]};

	always_ff @(posedge clock) begin
		{waiting, queue} <= summed[0] ? {summed, sums} : {waiting >> 1, queue >> `BEAT_BITS};
		if (!has_drained || reset) waiting <= 0;
	end
endmodule
