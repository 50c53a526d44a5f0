// a * b for an `a` that fits one side of a DSP48E2, in `MULTIPLY_CYCLES - 1. The limbs of b, at most
// four, fit the other side.
`include "timing.svh"

module strip #(
	parameter A_BITS = `DSP_LONG_BITS,
	parameter B_BITS = 64
) (
	input logic clock,
	input logic [A_BITS-1:0] a,
	input logic [B_BITS-1:0] b,
	output logic [A_BITS+B_BITS-1:0] product
);
	localparam LIMB = A_BITS > `DSP_SHORT_BITS ? `DSP_SHORT_BITS : `DSP_LONG_BITS;
	localparam PART_BITS = A_BITS + LIMB, PAIR_BITS = PART_BITS + LIMB;

	wire [4*LIMB-1:0] limbs = (4 * LIMB)'(b);

	for (genvar j = 0; j < 4; j++) begin : limb
		logic [PART_BITS-1:0] part;

		always_ff @(posedge clock) part <= a * limbs[j*LIMB+:LIMB];
	end

	wire [PAIR_BITS-1:0] low = {limb[1].part + (limb[0].part >> LIMB), limb[0].part[LIMB-1:0]};
	wire [PAIR_BITS-1:0] high = {limb[3].part + (limb[2].part >> LIMB), limb[2].part[LIMB-1:0]};

	always_ff @(posedge clock)
		product <= (A_BITS + B_BITS)'({high + (low >> 2 * LIMB), low[2*LIMB-1:0]});
endmodule
