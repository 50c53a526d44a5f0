// Holds a mask of a slice's rows, and counts towards how many of them another mask has too.
//
// Rows go in pairs, as in Winograd's inner product. A pair is full if the held mask has both rows,
// and empty if the other mask has neither. Its common rows, less 1 if it is full, plus 1 if it is
// empty, are 0 or 1: so there is a bit to count for two rows. The full and the empty pairs each
// follow from one mask alone, so they are counted once for all lanes, and correct their sums.
`include "interface.svh"

module lane #(
	parameter SUM_BITS = 10
) (
	input logic clock,
	input logic holds,
	input logic [`SLICE_BEATS*`BEAT_BITS-1:0] mask,
	input logic [SUM_BITS-1:0] sum,
	output logic [SUM_BITS-1:0] next_sum
);
	localparam PAIRS = `SLICE_BEATS * `BEAT_BITS / 2;

	logic [PAIRS-1:0] first, second, held_first, held_second, rest;
	logic [8:0] n_rest;

	wire [PAIRS-1:0] full = held_first & held_second, empty = ~(first | second);
	wire [PAIRS-1:0] shared = first & held_first | second & held_second;

	assign {first, second} = mask;

	popcount #(PAIRS) of_rest (clock, rest, n_rest);

	always_ff @(posedge clock) begin
		if (holds) {held_first, held_second} <= mask;
		rest <= full & first & second | ~full & (shared | empty);
		next_sum <= sum + SUM_BITS'(n_rest);
	end
endmodule
