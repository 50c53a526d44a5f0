// How many of a few bits are set, a cycle later. Each six bits cost three LUTs: an adder's LUTs have
// inputs to spare for counting five of them, and its carry takes the sixth.
module tally #(
	parameter BITS = 18 // a multiple of 6
) (
	input logic clock,
	input logic [BITS-1:0] bits,
	output logic [$clog2(BITS+1)-1:0] count
);
	// A byte for each value of six bits.
	function automatic logic [511:0] list_counts();
		list_counts = 0;
		for (int value = 0; value < 64; value++)
			for (int i = 0; i < 6; i++) list_counts[8*value+:8] += 8'(value[i]);
	endfunction

	localparam [511:0] COUNTS = list_counts();

	for (genvar i = 0; i < BITS / 6; i++) begin : six
		localparam SUM_BITS = $clog2(6 * (i + 1) + 1);

		logic [SUM_BITS-1:0] sum;

		if (i == 0) begin : first
			assign sum = COUNTS[{bits[5:0], 3'b0}+:SUM_BITS];
		end else begin : later
			// yosys feeds the carry chain with the narrower operand, and this one would need LUTs of its
			// own there. So it is as wide as the sum, and the mask shows later on that the rest is zero.
			wire [SUM_BITS-1:0] of_five = COUNTS[{1'b0, bits[6*i+:5], 3'b0}+:SUM_BITS] & 7;

			assign sum = SUM_BITS'(six[i-1].sum) + of_five + SUM_BITS'(bits[6*i+5]);
		end
	end

	always_ff @(posedge clock) count <= six[BITS/6-1].sum;
endmodule
