// Its input, CYCLES later.
module delay #(
	parameter BITS = 1,
	parameter CYCLES = 1
) (
	input logic clock,
	input logic [BITS-1:0] early,
	output logic [BITS-1:0] late
);
	for (genvar i = 0; i < CYCLES; i++) begin : stage
		logic [BITS-1:0] held;

		if (i == 0) begin : first
			always_ff @(posedge clock) held <= early;
		end else begin : later
			always_ff @(posedge clock) held <= stage[i-1].held;
		end
	end
	assign late = stage[CYCLES-1].held;
endmodule
