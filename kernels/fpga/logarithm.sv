// fixed_log() of count/fixed.h for a reduced number, in `LOG_CYCLES.
`include "interface.svh"
`include "timing.svh"

module logarithm (
	input logic clock,
	input logic [5:0] exponent, index,
	input logic [57:0] rest,
	output logic [63:0] log
);
	localparam [63:0] ONE = ~64'b0;
	localparam DEGREE = `LOG_SERIES_DEGREE;

	logic [57:0] z, late_z, series;
	logic [56:0] once;
	logic [50:0] twice;
	logic [5:0] late_exponent, late_index;
	logic [63:0] of_exponent, of_index;
	logic [`LOG_BITS-1:0] fraction;

	// The first step of the series multiplies by zero, and so gives a constant.
	for (genvar k = DEGREE; k >= 2; k--) begin : term
		localparam [63:0] COEFFICIENT = ONE / 64'(k);
		localparam BITS = $clog2(COEFFICIENT);

		logic [57:0] next_z;
		logic [BITS-1:0] next_series;

		if (k == DEGREE) begin : first
			assign {next_z, next_series} = {rest, BITS'(COEFFICIENT)};
		end else begin : later
			series_step #(58, $clog2(ONE / 64'(k + 1)), COEFFICIENT) step (
				.clock, .z(term[k+1].next_z), .series(term[k+1].next_series), .next_z, .next_series
			);
		end
	end

	multiply #(58, 63) by_z (.clock, .a(term[2].next_z), .b(term[2].next_series), .product(once));
	multiply #(57, 58) by_z_again (.clock, .a(once), .b(z), .product(twice));
	delay #(58, `MULTIPLY_CYCLES) pass_z (clock, term[2].next_z, z);
	delay #(58, `MULTIPLY_CYCLES) pass_z_again (clock, z, late_z);
	delay #(6, `LOG_CYCLES - 3) pass_index (clock, index, late_index);
	delay #(6, `LOG_CYCLES - 2) pass_exponent (clock, exponent, late_exponent);
	block_rom #(`RECIPROCAL_LOGS) reciprocal_logs (clock, late_index, of_index);
	block_rom #(`EXPONENT_LOGS) exponent_logs (clock, late_exponent, of_exponent);

	always_ff @(posedge clock) begin
		series <= late_z - 58'(twice);
		fraction <= `LOG_BITS'((of_index + 64'(series)) >> (64 - `LOG_BITS));
		log <= of_exponent + 64'(fraction);
	end
endmodule
