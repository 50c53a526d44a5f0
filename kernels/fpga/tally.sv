// How many of 19 bits are set, a cycle later. Three adders in a row each add six bits to the first,
// at three LUTs: these have inputs to spare for counting five, and the carry takes the sixth.
module tally (
	input logic clock,
	input logic [18:0] bits,
	output logic [4:0] count
);
	// A byte for each value of five bits.
	function automatic logic [255:0] list_counts();
		list_counts = 0;
		for (int value = 0; value < 32; value++)
			for (int i = 0; i < 5; i++) list_counts[8*value+:8] += 8'(value >> i & 1);
	endfunction

	localparam [255:0] COUNTS = list_counts();

	logic [2:0] of_7;

	// An `adder` would lengthen the later carry chains. Without one, yosys has the chain take the
	// narrower operand as it is. So these are wider than they need be.
	wire [3:0] second = COUNTS[{bits[12:8], 3'b0}+:4];
	wire [4:0] third = COUNTS[{bits[18:14], 3'b0}+:5];
	wire [3:0] of_13 = 4'(of_7) + second + 4'(bits[7]);

	adder #(3) first (.a(3'(bits[0])), .b(COUNTS[{bits[6:2], 3'b0}+:3]), .carry(bits[1]), .sum(of_7));

	always_ff @(posedge clock) count <= 5'(of_13) + third + 5'(bits[13]);
endmodule
