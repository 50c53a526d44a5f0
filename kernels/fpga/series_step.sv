// A step of Horner's rule in Q0.64, in `STEP_CYCLES: COEFFICIENT - z * series. z is passed on.
`include "timing.svh"

module series_step #(
	parameter Z_BITS = 58,
	parameter [63:0] COEFFICIENT = 0
) (
	input logic clock,
	input logic [Z_BITS-1:0] z,
	input logic [63:0] series,
	output logic [Z_BITS-1:0] next_z,
	output logic [63:0] next_series
);
	logic [Z_BITS-1:0] product;

	multiply #(.A_BITS(Z_BITS)) multiply (.clock, .a(z), .b(series), .product);
	delay #(Z_BITS, `STEP_CYCLES) pass_z (clock, z, next_z);

	always_ff @(posedge clock) next_series <= COEFFICIENT - 64'(product);
endmodule
