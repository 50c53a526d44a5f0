// The small part of fixed_log_gamma() of count/fixed.h, from 1 / x, in `STIRLING_CYCLES. In Q0.64,
// it is ln(2 pi) / 2 + 1 / 12x - 1 / 360x^3 + ... From x = 16 up, 1 / x^2 has 57 bits.
`include "interface.svh"
`include "timing.svh"

module stirling (
	input logic clock,
	input logic [60:0] inverted,
	output logic [63:0] correction
);
	localparam [63:0] ONE = ~64'b0;
	localparam [79:0] DIVISORS = {16'd12, 16'd360, 16'd1260, 16'd1680, 16'd1188};

	logic [60:0] late_inverted;
	logic [57:0] product;

	function automatic logic [63:0] coefficient(input int k);
		coefficient = k == 0 ? ONE / 360360 * 691 : ONE / 64'(DIVISORS[(k-1)*16+:16]);
	endfunction

	for (genvar k = 0; k <= 5; k++) begin : term
		localparam BITS = $clog2(coefficient(k));

		logic [56:0] square;
		logic [BITS-1:0] series;

		if (k == 0) begin : first
			multiply #(.A_BITS(61), .B_BITS(61), .BITS(57), .IS_SQUARE(1)) squaring (
				.clock, .a(inverted), .b(inverted), .product(square)
			);
			assign series = BITS'(coefficient(k));
		end else begin : later
			series_step #(57, $clog2(coefficient(k - 1)), coefficient(k)) step (
				.clock, .z(term[k-1].square), .series(term[k-1].series), .next_z(square),
				.next_series(series)
			);
		end
	end

	wire unused = ^term[5].square;

	delay #(61, `STIRLING_CYCLES - `STEP_CYCLES) pass (clock, inverted, late_inverted);
	multiply #(61, 61) multiply (.clock, .a(late_inverted), .b(term[5].series), .product);

	always_ff @(posedge clock) correction <= `HALF_LOG_2PI + 64'(product);
endmodule
