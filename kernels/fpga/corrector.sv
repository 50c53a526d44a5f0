// Turns the last slice's sums into counts of rows, in `CORRECTION_CYCLES, by adding each lane's full
// pairs and taking away the empty ones.
`include "timing.svh"

module corrector #(
	parameter LANES = 8,
	parameter SUM_BITS = 10
) (
	input logic clock,
	input logic [LANES-1:0] holds, // `SLICE_CYCLES before the sums
	input logic [(LANES+1)*SUM_BITS-1:0] sums,
	output logic [LANES*SUM_BITS-1:0] counts
);
	logic [LANES-1:0] late_holds;
	logic [SUM_BITS-1:0] n_empty;

	wire [SUM_BITS-1:0] n_pairs = sums[LANES*SUM_BITS+:SUM_BITS];

	delay #(LANES, `SLICE_CYCLES) pass_holds (clock, holds, late_holds);

	always_ff @(posedge clock) n_empty <= n_pairs;

	for (genvar l = 0; l < LANES; l++) begin : lane
		logic [SUM_BITS-1:0] n_full, gross;

		always_ff @(posedge clock) begin
			if (late_holds[l]) n_full <= n_pairs;
			gross <= sums[l*SUM_BITS+:SUM_BITS] + n_full;
			counts[l*SUM_BITS+:SUM_BITS] <= gross - n_empty;
		end
	end
endmodule
