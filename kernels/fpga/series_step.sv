// A step of Horner's rule in Q0.64, in `STEP_CYCLES: COEFFICIENT - z * series. z is passed on. It is
// so small that a series stays between 0 and its last coefficient.
`include "timing.svh"

module series_step #(
	parameter Z_BITS = 58,
	parameter SERIES_BITS = 64,
	parameter [63:0] COEFFICIENT = 64'h8000_0000_0000_0000,
	localparam BITS = $clog2(COEFFICIENT)
) (
	input logic clock,
	input logic [Z_BITS-1:0] z,
	input logic [SERIES_BITS-1:0] series,
	output logic [Z_BITS-1:0] next_z,
	output logic [BITS-1:0] next_series
);
	logic [Z_BITS+SERIES_BITS-65:0] product;

	multiply #(Z_BITS, SERIES_BITS) multiply (.clock, .a(z), .b(series), .product);
	delay #(Z_BITS, `STEP_CYCLES) pass_z (clock, z, next_z);

	always_ff @(posedge clock) next_series <= BITS'(COEFFICIENT) - BITS'(product);
endmodule
