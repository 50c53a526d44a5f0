// reduce() of count/fixed.h, in `REDUCE_CYCLES. x has TERM_ARGUMENT_BITS, so its mantissa ends in 8
// zeros, which are left out. The rest is below 1/64, so it has 58 bits.
`include "interface.svh"
`include "timing.svh"

module reduce (
	input logic clock,
	input logic [5:0] scale,
	input logic [55:0] x,
	output logic [5:0] exponent, index,
	output logic [57:0] rest
);
	localparam [4095:0] RECIPROCALS = `RECIPROCALS;

	logic [55:0] by_16, by_4, mantissa, multiplicand;
	logic [1:0] zeros_16;
	logic [3:0] zeros_4;
	logic [5:0] zeros, early_exponent;
	logic [16:0] factor;

	// How many of the top three digits are zero before one is not.
	function automatic logic [1:0] zero_digits(input logic first, second, third);
		zero_digits = first ? 2'd0 : second ? 2'd1 : third ? 2'd2 : 2'd3;
	endfunction

	wire [1:0] step_16 = zero_digits(|x[55:40], |x[39:24], |x[23:8]);
	wire [1:0] step_4 = zero_digits(|by_16[55:52], |by_16[51:48], |by_16[47:44]);
	wire [1:0] step_1 = zero_digits(by_4[55], by_4[54], by_4[53]);

	always_ff @(posedge clock) begin
		{by_16, zeros_16} <= {x << {step_16, 4'b0}, step_16};
		{by_4, zeros_4} <= {by_16 << {step_4, 2'b0}, zeros_16, step_4};
		{mantissa, zeros} <= {by_4 << step_1, zeros_4, step_1};
		{multiplicand, factor} <= {mantissa, RECIPROCALS[{mantissa[54:49], 6'b0}+:17]};
		early_exponent <= 55 - zeros - scale;
	end

	multiply #(.A_BITS(17), .B_BITS(56), .SHIFT(7), .BITS(58)) multiply (
		.clock, .a(factor), .b(multiplicand), .product(rest)
	);
	delay #(12, `MULTIPLY_CYCLES) pass (
		clock, {early_exponent, multiplicand[54:49]}, {exponent, index}
	);
endmodule
