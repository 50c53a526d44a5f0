// The term of a count, one a cycle, in `TERM_CYCLES: the bits of count/fixed.h.
//
// Below 16, log-gamma climbs to Stirling's range by a loop of logarithms, which would stall the
// pipeline. Those few terms come with the prior instead, and are looked up.
`include "interface.svh"
`include "timing.svh"

module calc_term (
	input logic clock,
	input logic [5:0] scale,
	input logic is_entropy,

	input logic prior_valid,
	input logic [$clog2(`PRIORS*`PRIOR_BEATS)-1:0] prior_address,
	input logic [`PRIOR_VALUE_BITS-1:0] prior_value,
	input logic [`PRIOR_TERM_BITS-1:0] prior_term,

	input logic [`COUNT_BITS-1:0] count,
	input logic [$clog2(`PRIORS)-1:0] prior_number,
	output logic [63:0] term
);
	localparam SMALL_BITS = $clog2(`PRIOR_BEATS), X_BITS = `PRIOR_VALUE_BITS;
	localparam TO_LOG = `REDUCE_CYCLES + `LOG_CYCLES;
	localparam TO_CORRECTION = `REDUCE_CYCLES + `INVERSE_CYCLES + `STIRLING_CYCLES;

	logic [X_BITS-1:0] prior, scaled, x, late_x, half, factor;
	logic [57:0] rest;
	logic [63:0] looked_up, addend, offset, late_offset;
	logic [63:0] log, leading, correction, late_leading, head, tail, next_head;
	logic [60:0] inverted;
	logic [5:0] exponent, index, correction_shift;
	logic was_small, was_empty, is_small, late_is_small, is_looked_up, lacks_tail;

	wire is_large = count >= `PRIOR_BEATS;

	block_ram #(.BITS(X_BITS + 64), .DEPTH(`PRIORS * `PRIOR_BEATS)) priors (
		.clock, .write(prior_valid), .write_address(prior_address),
		.written({prior_value, prior_term}),
		.read_address({prior_number, is_large ? SMALL_BITS'(0) : count[SMALL_BITS-1:0]}),
		.read({prior, looked_up})
	);
	reduce reduce (.clock, .scale, .x, .exponent, .index, .rest);
	logarithm logarithm (.clock, .exponent, .index, .rest, .log);
	inverse inverse (.clock, .exponent, .index, .rest, .inverted);
	stirling stirling (.clock, .inverted, .correction);
	multiply #(.A_BITS(X_BITS), .SHIFT(`LOG_BITS), .BITS(64)) multiply (
		.clock, .a(factor), .b(log), .product(leading)
	);
	delay #(X_BITS, TO_LOG - 1) pass_x (clock, x, late_x);
	delay #(64, TO_CORRECTION - TO_LOG - `MULTIPLY_CYCLES) pass_leading (
		clock, leading, late_leading
	);
	delay #(64, TO_CORRECTION - 1) pass_offset (clock, offset, late_offset);
	delay #(1, TO_CORRECTION - 1) pass_small (clock, is_small, late_is_small);
	adder #(64) adder (
		.a(late_offset), .b(is_looked_up ? 0 : late_leading), .carry(1'b0), .sum(next_head)
	);

	always_ff @(posedge clock) begin
		half <= is_entropy ? 0 : X_BITS'(1) << (scale - 1);
		correction_shift <= -scale;

		{scaled, was_small, was_empty} <= {X_BITS'(count) << scale, !is_large, count == 0};
		{x, addend, is_small} <= {scaled + prior, was_empty ? 64'b0 : looked_up, was_small};
		offset <= addend - (is_small || is_entropy ? 0 : 64'(x));
		factor <= late_x - half;

		{is_looked_up, lacks_tail} <= {late_is_small, late_is_small || is_entropy};
		head <= next_head;
		tail <= lacks_tail ? 0 : correction >> correction_shift;
		term <= head + tail;
	end
endmodule
