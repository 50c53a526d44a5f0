// The paper's comparator block and singleton detector, for one pair of rows, a word a cycle.
//
// `found` has the slots in which a word differs, `COMPARE_CYCLES later, unless the words tallied so
// far differ in more than one attribute. Each input is due in the stage that its name ends with.
`include "interface.svh"

module comparator (
	input logic clock,
	input logic [`OBJECT_VALUES_BITS-1:0] ours, theirs,
	input logic [`SLOTS-1:0] we_know, they_know,
	input logic [7:0] slot_joins_1,
	input logic [1:0] quad_joins_2,
	input logic is_first_2, tallies_2, decisions_differ_3,
	output logic [`SLOTS-1:0] found
);
	// verilator no_inline_module
	logic [`SLOTS-1:0] differing_1, differing_2, differing_3;
	logic [3:0] any_2, several_2;
	logic any_3, several_3;

	// Whether four flags are set for more than one attribute.
	function automatic logic several(input logic [3:0] flags, input logic [1:0] joins);
		several = (joins < 1 && &flags[1:0]) || (joins < 2 && &flags[3:2]) ||
			(joins < 3 && |flags[1:0] && |flags[3:2]);
	endfunction

	wire [`OBJECT_VALUES_BITS-1:0] bits = ours ^ theirs;

	always_ff @(posedge clock) begin
		for (int s = 0; s < `SLOTS; s++)
			differing_1[s] <= |bits[s*`SLOT_BITS+:`SLOT_BITS] & we_know[s] & they_know[s];
		for (int q = 0; q < 4; q++) begin
			any_2[q] <= |differing_1[q*4+:4];
			several_2[q] <= several(differing_1[q*4+:4], slot_joins_1[q*2+:2]);
		end
		if (tallies_2) begin
			any_3 <= |any_2 || (!is_first_2 && any_3);
			several_3 <= |several_2 || several(any_2, quad_joins_2) ||
				(!is_first_2 && (several_3 || (any_3 && |any_2)));
		end
		{differing_2, differing_3} <= {differing_1, differing_2};
		found <= decisions_differ_3 && !several_3 ? differing_3 : 0;
	end
endmodule
