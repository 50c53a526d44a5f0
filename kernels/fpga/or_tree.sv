// The OR of INPUTS sets of slots, in `OR_TREE_CYCLES.
`include "interface.svh"

module or_tree #(
	parameter INPUTS = 2
) (
	input logic clock,
	input logic [INPUTS*`SLOTS-1:0] sets,
	output logic [`SLOTS-1:0] merged
);
	localparam LUT_INPUTS = 6, BRANCHES = (INPUTS + LUT_INPUTS - 1) / LUT_INPUTS;

	logic [BRANCHES*`SLOTS-1:0] branches, next_branches;
	logic [`SLOTS-1:0] root;

	always_comb begin
		next_branches = 0;
		for (int i = 0; i < INPUTS; i++)
			next_branches[i/LUT_INPUTS*`SLOTS+:`SLOTS] |= sets[i*`SLOTS+:`SLOTS];
		root = 0;
		for (int i = 0; i < BRANCHES; i++) root |= branches[i*`SLOTS+:`SLOTS];
	end

	always_ff @(posedge clock) {branches, merged} <= {next_branches, root};
endmodule
