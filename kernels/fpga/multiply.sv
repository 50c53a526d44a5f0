// a * b >> SHIFT, exactly, in `MULTIPLY_CYCLES. It costs a LUT for each bit by which the DSPs'
// products are longer than the whole. So `a` is cut into as few strips as can be, and as many of
// those as can be are narrow, which lets them take b in longer limbs. `a` should be the shorter.
`include "timing.svh"

module multiply #(
	parameter A_BITS = 64,
	parameter B_BITS = 64,
	parameter SHIFT = 64,
	parameter BITS = A_BITS + B_BITS - SHIFT,
	parameter IS_SQUARE = 0 // b is a
) (
	input logic clock,
	input logic [A_BITS-1:0] a,
	input logic [B_BITS-1:0] b,
	output logic [BITS-1:0] product
);
	localparam LONG = `DSP_LONG_BITS, SHORT = `DSP_SHORT_BITS;
	localparam STRIPS = (A_BITS + LONG - 1) / LONG, NARROW = (STRIPS * LONG - A_BITS) / (LONG - SHORT);

	function automatic int start_of(input int s);
		start_of = s == STRIPS ? A_BITS : s * LONG - (s < NARROW ? s : NARROW) * (LONG - SHORT);
	endfunction

	for (genvar s = 0; s < STRIPS; s++) begin : row
		localparam LOW = start_of(s), WIDTH = start_of(s + 1) - LOW;
		localparam OTHER_BITS = IS_SQUARE ? B_BITS - LOW + 1 : B_BITS;
		localparam PLACE = IS_SQUARE ? 2 * LOW : LOW, PART_BITS = WIDTH + OTHER_BITS;

		logic [OTHER_BITS-1:0] other;
		logic [PART_BITS-1:0] part;
		logic [PLACE+PART_BITS-1:0] sum;

		// In a square, a strip meets itself, and the higher strips twice.
		if (IS_SQUARE) assign other = OTHER_BITS'({b >> LOW + WIDTH, 1'b0, b[LOW+:WIDTH]});
		else assign other = b;

		strip #(WIDTH, OTHER_BITS) strip (clock, a[LOW+:WIDTH], other, part);
		if (s == 0) begin : first
			assign sum = part;
		end else begin : later
			assign sum = {part + PART_BITS'({row[s-1].sum >> PLACE}), row[s-1].sum[PLACE-1:0]};
		end
	end

	always_ff @(posedge clock) product <= BITS'(row[STRIPS-1].sum >> SHIFT);
endmodule
