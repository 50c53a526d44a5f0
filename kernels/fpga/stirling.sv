// The small part of fixed_log_gamma() of count/fixed.h, from 1 / x, in `STIRLING_CYCLES. In Q0.64,
// it is ln(2 pi) / 2 + 1 / 12x - 1 / 360x^3 + ...
`include "interface.svh"
`include "timing.svh"

module stirling (
	input logic clock,
	input logic [60:0] inverted,
	output logic [63:0] correction
);
	localparam [63:0] ONE = '1;
	localparam [79:0] DIVISORS = {16'd12, 16'd360, 16'd1260, 16'd1680, 16'd1188};

	logic [60:0] late_inverted, product;

	for (genvar k = 0; k <= 5; k++) begin : term
		logic [57:0] square;
		logic [63:0] series;

		if (k == 0) begin : first
			multiply #(.A_BITS(61), .B_BITS(61)) squaring (
				.clock, .a(inverted), .b(inverted), .product(square)
			);
			assign series = ONE / 360360 * 691;
		end else begin : later
			series_step #(.COEFFICIENT(ONE / 64'(DIVISORS[(k-1)*16+:16]))) step (
				.clock, .z(term[k-1].square), .series(term[k-1].series), .next_z(square),
				.next_series(series)
			);
		end
	end

	wire unused = ^term[5].square;

	delay #(61, `STIRLING_CYCLES - `STEP_CYCLES) pass (clock, inverted, late_inverted);
	multiply #(.A_BITS(61)) multiply (.clock, .a(late_inverted), .b(term[5].series), .product);

	always_ff @(posedge clock) correction <= `HALF_LOG_2PI + 64'(product);
endmodule
