// The paper's subCORE block: it holds some rows, and compares one at a time with all rows of the
// common block. Those are due two cycles after the address, with the marks and their first number.
`include "interface.svh"
`include "timing.svh"

module subcore #(
	parameter COMMON_ROWS = 2,
	parameter DEPTH = 4
) (
	input logic clock,
	input logic write,
	input logic [$clog2(DEPTH)-1:0] write_address, read_address,
	input logic [`BEAT_BITS-1:0] written,

	input logic [COMMON_ROWS*`OBJECT_VALUES_BITS-1:0] common_values,
	input logic [COMMON_ROWS*`SLOTS-1:0] common_known,
	input logic [31:0] common_row,
	input logic is_first, tallies,
	output logic [`SLOTS-1:0] found
);
	localparam ROW_BITS = $clog2(COMMON_ROWS);

	logic [`BEAT_BITS-1:0] stored, word;
	logic [`OBJECT_JOINS_BITS-1:0] joins_1;
	logic [1:0] quad_joins_2;
	logic is_first_2, tallies_2;
	logic [COMMON_ROWS*`SLOTS-1:0] singletons;

	// How many of the common rows come before those with a later decision; it may be negative.
	logic [32:0] lead_1;
	logic [ROW_BITS:0] lead_2;

	wire unused = ^word;

	block_ram #(.BITS(`BEAT_BITS), .DEPTH(DEPTH)) rows (
		.clock, .write, .write_address, .written, .read_address, .read(stored)
	);
	delay #(2, 2) pass_marks (clock, {is_first, tallies}, {is_first_2, tallies_2});

	always_ff @(posedge clock) begin
		word <= stored;
		{joins_1, quad_joins_2} <= {word[`OBJECT_JOINS], joins_1[9:8]};
		lead_1 <= 33'(word[`OBJECT_CLASS_END]) - 33'(common_row);
		lead_2 <= lead_1[32] ? 0 : {|lead_1[31:ROW_BITS], lead_1[ROW_BITS-1:0]};
	end

	for (genvar c = 0; c < COMMON_ROWS; c++) begin : pair
		logic decisions_differ_3;

		always_ff @(posedge clock) decisions_differ_3 <= lead_2 <= c;

		comparator comparator (
			.clock, .ours(word[`OBJECT_VALUES]), .we_know(word[`OBJECT_KNOWN]),
			.theirs(common_values[c*`OBJECT_VALUES_BITS+:`OBJECT_VALUES_BITS]),
			.they_know(common_known[c*`SLOTS+:`SLOTS]), .slot_joins_1(joins_1[7:0]), .quad_joins_2,
			.is_first_2, .tallies_2, .decisions_differ_3, .found(singletons[c*`SLOTS+:`SLOTS])
		);
	end

	or_tree #(.INPUTS(COMMON_ROWS)) or_tree (.clock, .sets(singletons), .merged(found));
endmodule
