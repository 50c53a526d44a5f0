// Holds a mask of a slice's rows, and adds to a count how many of them another mask has too.
//
// Rows go in pairs, as in Winograd's inner product. A pair is full if the held mask has both rows,
// and empty if the other mask has neither. Its common rows, less 1 if it is full, plus 1 if it is
// empty, are 0 or 1: so there is a bit to count for two rows. The full and the empty pairs each
// follow from one mask alone, and the slice counts them for all its lanes.
`include "interface.svh"
`include "timing.svh"

module lane #(
	parameter SUM_BITS = 10
) (
	input logic clock,
	input logic holds,
	input logic [`SLICE_BEATS*`BEAT_BITS-1:0] mask,
	input logic [8:0] n_full, // of a mask to hold, 1 + `POPCOUNT_CYCLES after it
	input logic [8:0] n_empty, // of a mask to count, a cycle later still
	input logic [SUM_BITS-1:0] sum,
	output logic [SUM_BITS-1:0] next_sum
);
	localparam PAIRS = `SLICE_BEATS * `BEAT_BITS / 2;

	logic [PAIRS-1:0] first, second, held_first, held_second, rest;
	logic [8:0] n_rest, n_held_full;
	logic [9:0] n_gross, n_common;
	logic late_holds;

	wire [PAIRS-1:0] full = held_first & held_second, empty = ~(first | second);
	wire [PAIRS-1:0] shared = first & held_first | second & held_second;

	assign {first, second} = mask;

	popcount #(PAIRS) of_rest (clock, rest, n_rest);
	delay #(1, 1 + `POPCOUNT_CYCLES) pass_holds (clock, holds, late_holds);

	always_ff @(posedge clock) begin
		if (holds) {held_first, held_second} <= mask;
		if (late_holds) n_held_full <= n_full;
		rest <= full & first & second | ~full & (shared | empty);
		n_gross <= 10'(n_rest) + 10'(n_held_full);
		n_common <= n_gross - 10'(n_empty);
		next_sum <= sum + SUM_BITS'(n_common);
	end
endmodule
