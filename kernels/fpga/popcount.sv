// How many bits are set, in `POPCOUNT_CYCLES. They are tallied in parts, and then each of the five
// binary digits is tallied across the parts.
module popcount #(
	parameter BITS = 320 // at most PART * PART
) (
	input logic clock,
	input logic [BITS-1:0] bits,
	output logic [8:0] count
);
	localparam PART = 19, PARTS = (BITS + PART - 1) / PART;

	(* shreg_extract = "no" *) logic [6:0] low, high;
	logic [4:0] top;

	wire [PARTS*PART-1:0] padded = (PARTS * PART)'(bits);

	for (genvar p = 0; p < PARTS; p++) begin : part
		logic [4:0] n_set;

		tally tally (clock, padded[p*PART+:PART], n_set);
	end
	for (genvar d = 0; d < 5; d++) begin : digit
		logic [PARTS-1:0] of_parts;
		logic [4:0] n_set;

		for (genvar p = 0; p < PARTS; p++) begin : gather
			assign of_parts[p] = part[p].n_set[d];
		end
		tally tally (clock, {{PART - PARTS{1'b0}}, of_parts}, n_set);
	end

	wire [6:0] fours = high + 7'(low[6:2]);

	always_ff @(posedge clock) begin
		low <= {6'(digit[0].n_set[4:1]) + 6'(digit[1].n_set), digit[0].n_set[0]};
		high <= {6'(digit[2].n_set[4:1]) + 6'(digit[3].n_set), digit[2].n_set[0]};
		top <= digit[4].n_set;
		count <= {fours[6:2] + top, fours[1:0], low[1:0]};
	end
endmodule
