// A chain of lanes, the calc-term pipeline that they share, and its add-term.
`include "interface.svh"
`include "timing.svh"

module lane_group #(
	parameter LANES = 2,
	parameter CELLS = 16,
	parameter PRIORS = 2
) (
	input logic clock,
	input logic [5:0] scale,
	input logic is_entropy,

	input logic is_row, is_prior,
	input logic [`QUERY_BEATS-1:0] query_part,
	input logic [`LANE_BITS-1:0] lane_number,
	input logic [$clog2(PRIORS*`PRIOR_BEATS)-1:0] prior_address,
	input logic [`BEAT_BITS-1:0] beat,

	input logic [`ORDER_BITS-1:0] order,
	input logic [`ROW_WEIGHT_BITS-1:0] operand,
	input logic [$clog2(PRIORS)-1:0] sum_number,
	input logic ends_sum,

	output logic answer_valid,
	output logic [`BEAT_BITS-1:0] answer
);
	localparam PRIOR_BITS = $clog2(PRIORS), PLACE_BITS = $clog2(LANES);
	localparam TO_COUNT = `CELL_CYCLES + LANES - 1 + `COUNTER_CYCLES;

	logic [PRIOR_BITS-1:0] first_priors[LANES];
	logic [PRIOR_BITS-1:0] prior_number, late_prior_number;
	logic [63:0] term, total;
	logic [`SUM_OCCUPIED_BITS-1:0] occupied;
	logic is_occupied, is_last, clears;

	// Link i leads into lane i.
	for (genvar i = 0; i <= LANES; i++) begin : link
		logic row;
		logic [`QUERY_BEATS-1:0] part;
		logic [`LANE_BITS-1:0] part_lane, order_lane;
		logic [`BEAT_BITS-1:0] bits;
		logic [`ORDER_BITS-1:0] what;
		logic [`ROW_WEIGHT_BITS-1:0] value, count;

		if (i == 0) begin : head
			assign {row, part, part_lane, bits} = {is_row, query_part, lane_number, beat};
			assign count = 0;
			delay #(`ORDER_BITS + `LANE_BITS + `ROW_WEIGHT_BITS, `CELL_CYCLES) pass (
				clock, {order, lane_number, operand}, {what, order_lane, value}
			);
		end else begin : body
			lane #(.CELLS(CELLS)) lane (
				.clock, .place(`LANE_BITS'(i - 1)),
				.is_row(link[i-1].row), .query_part(link[i-1].part),
				.query_lane(link[i-1].part_lane), .beat(link[i-1].bits), .order(link[i-1].what),
				.order_lane(link[i-1].order_lane), .operand(link[i-1].value),
				.count(link[i-1].count),
				.next_is_row(row), .next_query_part(part), .next_query_lane(part_lane),
				.next_beat(bits), .next_order(what), .next_order_lane(order_lane),
				.next_operand(value), .next_count(count)
			);
		end
		if (i == LANES) begin : tail
			wire unused = ^{row, part, part_lane, order_lane, bits, what, value};
		end
	end

	calc_term #(.PRIORS(PRIORS)) calc_term (
		.clock, .scale, .is_entropy, .prior_valid(is_prior), .prior_address,
		.prior_value(beat[`PRIOR_VALUE]), .prior_term(beat[`PRIOR_TERM]),
		.count(link[LANES].count), .prior_number(late_prior_number), .term
	);
	delay #(PRIOR_BITS, TO_COUNT - 1) pass_prior (clock, prior_number, late_prior_number);
	delay #(1, `TERM_CYCLES) pass_occupied (clock, link[LANES].count != 0, is_occupied);
	delay #(2, TO_COUNT + `TERM_CYCLES) pass_marks (
		clock, {ends_sum, order == `ORDER_CLEAR}, {is_last, clears}
	);

	always_comb begin
		answer = 0;
		answer[`SUM_TERMS] = total;
		answer[`SUM_OCCUPIED] = occupied;
	end

	// Where no lane gives a count it is zero, and so is its term.
	always_ff @(posedge clock) begin
		if (query_part[`PART_FIRST_PRIOR])
			first_priors[lane_number[PLACE_BITS-1:0]] <= PRIOR_BITS'(beat[`QUERY_EXTRA]);
		prior_number <= first_priors[lane_number[PLACE_BITS-1:0]] + sum_number;
		total <= clears ? 0 : (answer_valid ? 0 : total) + term;
		occupied <= clears ? 0 : (answer_valid ? 0 : occupied) + `SUM_OCCUPIED_BITS'(is_occupied);
		answer_valid <= is_last;
	end
endmodule
