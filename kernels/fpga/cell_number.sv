// Which cell of a query's count table a row falls in, `CELL_CYCLES after the row's last word.
//
// The number is in mixed radix, so it is a sum over the bits of the subset's columns. A tap picks
// one such bit as its word passes, and adds its stride if the bit is set.
`include "interface.svh"

module cell_number (
	input logic clock,
	input logic [`QUERY_BEATS-1:0] load_part,
	input logic [`TAPS/`QUERY_BEATS*`TAP_BITS-1:0] loaded_taps,
	input logic [`ROW_WORD_BITS-1:0] word,
	input logic [`ROW_WORD_NUMBER_BITS-1:0] word_number,
	input logic word_valid,
	output logic [`TAPS-1:0] number
);
	localparam PART_TAPS = `TAPS / `QUERY_BEATS;

	// A tree of adders, in the order of a heap. The leaves are the taps.
	for (genvar n = 2 * `TAPS - 1; n >= 1; n--) begin : node
		localparam TAPS_BELOW = `TAPS >> ($clog2(n + 1) - 1);
		localparam BITS = (n + 1) * TAPS_BELOW - `TAPS;

		logic [BITS-1:0] sum;

		if (n >= `TAPS) begin : leaf
			logic [`TAP_BITS-1:0] tap;
			logic is_set;

			wire [`TAP_STRIDE_BITS-1:0] stride = tap[`TAP_STRIDE];
			wire unused = ^stride;

			always_ff @(posedge clock) begin
				if (load_part[(n-`TAPS)/PART_TAPS])
					tap <= loaded_taps[n%PART_TAPS*`TAP_BITS+:`TAP_BITS];
				if (word_valid && word_number == tap[`TAP_WORD_NUMBER])
					is_set <= word[tap[`TAP_BIT]];
			end
			assign sum = is_set ? stride[BITS-1:0] : 0;
		end else begin : adder
			always_ff @(posedge clock) sum <= BITS'(node[2*n].sum) + node[2*n+1].sum;
		end
	end
	assign number = node[1].sum;
endmodule
