// a * b >> SHIFT, exactly, in `MULTIPLY_CYCLES. Each partial product fits one DSP48E2.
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
	localparam A_LIMB = 23, B_LIMB = 17;

	wire [3*A_LIMB-1:0] a_limbs = (3 * A_LIMB)'(a);
	wire [4*B_LIMB-1:0] b_limbs = (4 * B_LIMB)'(b);

	for (genvar i = 0; i < 3; i++) begin : row
		logic [A_LIMB+2*B_LIMB-1:0] low, high;
		logic [A_LIMB+4*B_LIMB-1:0] sum;

		for (genvar j = 0; j < 4; j++) begin : column
			logic [A_LIMB+B_LIMB-1:0] part;

			always_ff @(posedge clock) part <= a_limbs[i*A_LIMB+:A_LIMB] * b_limbs[j*B_LIMB+:B_LIMB];
		end
		always_ff @(posedge clock) begin
			low <= {column[1].part + 40'(column[0].part[39:17]), column[0].part[16:0]};
			high <= {column[3].part + 40'(column[2].part[39:17]), column[2].part[16:0]};
			sum <= {high + 57'(low[56:34]), low[33:0]};
		end
	end

	wire [113:0] upper = 114'(row[0].sum[90:23]) + 114'(row[1].sum) + {row[2].sum, 23'b0};

	always_ff @(posedge clock) product <= BITS'({upper, row[0].sum[22:0]} >> SHIFT);
endmodule
