// fixed_inverse() of count/fixed.h for a reduced number from 16 up, in `INVERSE_CYCLES.
`include "interface.svh"
`include "timing.svh"

module inverse (
	input logic clock,
	input logic [5:0] exponent, index,
	input logic [57:0] rest,
	output logic [60:0] inverted
);
	localparam [4095:0] RECIPROCALS = `RECIPROCALS;

	logic [5:0] late_index, late_exponent, shift;
	logic [16:0] factor;
	logic [63:0] unshifted;

	// Step i multiplies by 1 + z^(2^i). The powers shrink, and their multipliers with them.
	for (genvar i = 0; i <= 3; i++) begin : step
		localparam BITS = 64 - (6 << i);

		logic [BITS-1:0] power;
		logic [63:0] product;

		if (i == 0) begin : first
			logic [63:0] early;

			assign power = rest;
			always_ff @(posedge clock) early <= (64'b1 << 63) - 64'(rest[57:1]);
			delay #(64, `MULTIPLY_CYCLES - 1) pass (clock, early, product);
		end else begin : later
			localparam ROOT_BITS = 64 - (3 << i);

			logic [BITS-1:0] square, gain;
			logic [63:0] earlier;

			multiply #(.A_BITS(ROOT_BITS), .B_BITS(ROOT_BITS), .IS_SQUARE(1)) squaring (
				.clock, .a(step[i-1].power), .b(step[i-1].power), .product(square)
			);
			if (i == 1) begin : on_time
				assign power = square;
			end else begin : early
				always_ff @(posedge clock) power <= square;
			end
			multiply #(.A_BITS(BITS)) multiply (
				.clock, .a(power), .b(step[i-1].product), .product(gain)
			);
			delay #(64, `MULTIPLY_CYCLES) pass (clock, step[i-1].product, earlier);
			always_ff @(posedge clock) product <= earlier + 64'(gain);
		end
	end

	multiply #(.A_BITS(17), .SHIFT(17)) multiply (
		.clock, .a(factor), .b(step[3].product), .product(unshifted)
	);
	delay #(6, `INVERSE_CYCLES - `MULTIPLY_CYCLES - 2) pass_index (clock, index, late_index);
	delay #(6, `INVERSE_CYCLES - 2) pass_exponent (clock, exponent, late_exponent);

	always_ff @(posedge clock) begin
		factor <= RECIPROCALS[{late_index, 6'b0}+:17];
		shift <= late_exponent - 2;
		inverted <= 61'(unshifted >> shift);
	end
endmodule
