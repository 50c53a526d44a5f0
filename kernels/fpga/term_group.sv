// Some lanes' add-term stages, and the calc-term pipeline that they share. Small counts have their
// terms looked up, all at once, in tables that the pipeline has filled. Large ones take turns in it.
// The sums with a cell's terms in them come `TERM_GROUP_CYCLES after its counts.
`include "interface.svh"
`include "timing.svh"

module term_group #(
	parameter TERMS = 128
) (
	input logic clock,
	input logic [5:0] scale,
	input logic is_entropy,

	input logic prior_valid,
	input logic [$clog2(`PRIORS*`PRIOR_BEATS)-1:0] prior_address,
	input logic [`PRIOR_VALUE_BITS-1:0] prior_value,
	input logic [`PRIOR_TERM_BITS-1:0] prior_term,

	input logic fills, looks_up, computes,
	input logic [$clog2(`GROUP_LANES)-1:0] turn,
	input logic [$clog2(`PRIORS)-1:0] prior_number,
	input logic [$clog2(TERMS)-1:0] first_term, // of that prior, in the tables
	input logic [`GROUP_LANES*`COUNT_BITS-1:0] counts,

	input logic restarts, // drops the sums that it shows
	output logic [`GROUP_LANES*`SUM_TERMS_BITS-1:0] totals,
	output logic [`GROUP_LANES*`SUM_OCCUPIED_BITS-1:0] n_occupied
);
	localparam TERM_BITS = $clog2(TERMS), TURN_BITS = $clog2(`GROUP_LANES);

	logic [`COUNT_BITS-1:0] count;
	logic [$clog2(`PRIORS)-1:0] late_prior_number;
	logic [`SUM_TERMS_BITS-1:0] computed;
	logic [TERM_BITS-1:0] write_address;
	logic [TURN_BITS-1:0] late_turn;
	logic late_fills, late_looks_up, late_computes;

	calc_term calc_term (
		.clock, .scale, .is_entropy, .prior_valid, .prior_address, .prior_value, .prior_term,
		.count, .prior_number(late_prior_number), .term(computed)
	);
	delay #(3 + TURN_BITS, 1 + `TERM_CYCLES) pass_orders (
		clock, {fills, looks_up, computes, turn}, {late_fills, late_looks_up, late_computes, late_turn}
	);
	delay #(TERM_BITS, `ULTRA_RAM_CYCLES) pass_address (clock, lane[0].read_address, write_address);

	always_ff @(posedge clock)
		{count, late_prior_number} <= {counts[turn*`COUNT_BITS+:`COUNT_BITS], prior_number};

	for (genvar l = 0; l < `GROUP_LANES; l++) begin : lane
		logic [TERM_BITS-1:0] read_address;
		logic [`SUM_TERMS_BITS-1:0] looked_up, term, total, next_total;
		logic [`SUM_OCCUPIED_BITS-1:0] occupied;
		logic is_occupied;

		wire [`COUNT_BITS-1:0] own = counts[l*`COUNT_BITS+:`COUNT_BITS];

		delay #(TERM_BITS, 1 + `TERM_CYCLES - `ULTRA_RAM_CYCLES) pass_count (
			clock, first_term | own[TERM_BITS-1:0], read_address
		);
		delay #(1, 2 + `TERM_CYCLES) pass_occupied (
			clock, own != 0 && (looks_up || (computes && turn == l)), is_occupied
		);
		ultra_ram #(.BITS(`SUM_TERMS_BITS), .DEPTH(TERMS)) terms (
			.clock, .write(late_fills), .write_address, .written(computed), .read_address,
			.read(looked_up)
		);
		adder #(`SUM_TERMS_BITS) adder (
			.a(term), .b(restarts ? 0 : total), .carry(1'b0), .sum(next_total)
		);

		assign totals[l*`SUM_TERMS_BITS+:`SUM_TERMS_BITS] = total;
		assign n_occupied[l*`SUM_OCCUPIED_BITS+:`SUM_OCCUPIED_BITS] = occupied;

		always_ff @(posedge clock) begin
			term <= late_looks_up ? looked_up : late_computes && late_turn == l ? computed : 0;
			total <= next_total;
			occupied <= occupied + `SUM_OCCUPIED_BITS'(is_occupied);
			if (restarts) occupied <= `SUM_OCCUPIED_BITS'(is_occupied);
		end
	end
endmodule
