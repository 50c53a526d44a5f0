// Some rows of a chunk: their planes in two banks, the stack of masks, and a lane for each head.
// It adds the lanes' counts to the sums of the slice before, `SLICE_CYCLES after their instruction.
// One more sum has the pairs that lane.sv calls full if the instruction holds, and else the empty ones.
`include "interface.svh"
`include "timing.svh"

module slice #(
	parameter LANES = 8,
	parameter SUM_BITS = 10
) (
	input logic clock,

	input logic [`SLICE_BEATS-1:0] writes,
	input logic [$clog2(2*`PLANES)-1:0] write_address,
	input logic [`BEAT_BITS-1:0] written,

	input logic [$clog2(2*`PLANES)-1:0] read_address,
	input logic [`INSTRUCTION_DEPTH_BITS-1:0] depth, parent_depth,
	input logic is_root, inverts,
	input logic [LANES-1:0] holds,

	input logic [(LANES+1)*SUM_BITS-1:0] sums,
	output logic [(LANES+1)*SUM_BITS-1:0] next_sums
);
	localparam ROWS = `SLICE_BEATS * `BEAT_BITS;

	(* ram_style = "distributed" *) logic [ROWS-1:0] stack[1<<`INSTRUCTION_DEPTH_BITS];
	logic [ROWS-1:0] read, plane, mask;
	logic [`INSTRUCTION_DEPTH_BITS-1:0] late_depth, late_parent_depth;
	logic [ROWS/2-1:0] first, second, pairs;
	logic [8:0] n_pairs;
	logic [SUM_BITS-1:0] all_pairs;
	logic late_is_root, late_inverts, is_held;
	logic [LANES-1:0] late_holds;

	wire [ROWS-1:0] parent = late_is_root ? '1 : stack[late_parent_depth];
	wire [ROWS-1:0] child = parent & (late_inverts ? ~plane : plane);

	assign {first, second} = mask;
	assign next_sums[LANES*SUM_BITS+:SUM_BITS] = all_pairs;

	for (genvar b = 0; b < `SLICE_BEATS; b++) begin : part
		block_ram #(.BITS(`BEAT_BITS), .DEPTH(2 * `PLANES)) planes (
			.clock, .write(writes[b]), .write_address, .written, .read_address,
			.read(read[b*`BEAT_BITS+:`BEAT_BITS])
		);
	end
	delay #(2 * `INSTRUCTION_DEPTH_BITS + 2, `MASK_CYCLES - 1) pass_instruction (
		clock, {depth, parent_depth, is_root, inverts},
		{late_depth, late_parent_depth, late_is_root, late_inverts}
	);
	delay #(LANES + 1, `MASK_CYCLES) pass_holds (clock, {holds, holds != 0}, {late_holds, is_held});
	popcount #(ROWS / 2) of_pairs (clock, pairs, n_pairs);

	always_ff @(posedge clock) begin
		plane <= read;
		mask <= child;
		stack[late_depth] <= child;
		pairs <= is_held ? first & second : ~(first | second);
		all_pairs <= sums[LANES*SUM_BITS+:SUM_BITS] + SUM_BITS'(n_pairs);
	end

	for (genvar l = 0; l < LANES; l++) begin : lanes
		lane #(SUM_BITS) lane (
			.clock, .holds(late_holds[l]), .mask, .sum(sums[l*SUM_BITS+:SUM_BITS]),
			.next_sum(next_sums[l*SUM_BITS+:SUM_BITS])
		);
	end
endmodule
