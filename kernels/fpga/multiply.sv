// a * b >> SHIFT, exactly, in `MULTIPLY_CYCLES. It costs a LUT for each bit by which the DSPs'
// products are longer than the whole. So `a` is cut into as few strips as can be, and as many of
// those as can be are narrow, which lets them take b in longer limbs. `a` should be the shorter.
`include "timing.svh"

module multiply #(
	parameter A_BITS = 64,
	parameter B_BITS = 64,
	parameter SHIFT = 64,
	parameter BITS = A_BITS + B_BITS - SHIFT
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

		logic [WIDTH+B_BITS-1:0] part;
		logic [LOW+WIDTH+B_BITS-1:0] sum;

		strip #(WIDTH, B_BITS) strip (clock, a[LOW+:WIDTH], b, part);
		if (s == 0) begin : first
			assign sum = part;
		end else begin : later
			assign sum = {part + (WIDTH + B_BITS)'(row[s-1].sum[LOW+:B_BITS]), row[s-1].sum[LOW-1:0]};
		end
	end

	always_ff @(posedge clock) product <= BITS'(row[STRIPS-1].sum >> SHIFT);
endmodule
