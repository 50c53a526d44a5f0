// a + b + carry, at a LUT a bit even if each bit of b is a function of up to five signals. A carry
// chain takes one operand as it is, and only for a subtraction does yosys always take the first.
module adder #(
	parameter BITS = 1
) (
	input logic [BITS-1:0] a, b,
	input logic carry,
	output logic [BITS-1:0] sum
);
	assign sum = BITS'(({a, carry} - {~b, 1'b1}) >> 1);
endmodule
