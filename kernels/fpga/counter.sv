// Runs the instructions on one bank's chunk of rows, one a cycle, while the other bank is loaded.
// Slices form a chain, each a cycle behind the one before, so that no wire is long.
`include "interface.svh"
`include "timing.svh"

module counter #(
	parameter SLICES = 1,
	parameter LANES = 8,
	parameter NODES = 1024
) (
	input logic clock, reset,

	input logic loads,
	input logic [`HEADER_TARGET_BITS-1:0] load_target,
	input logic [`NODE_BITS-1:0] load_address,
	input logic [`BEAT_BITS-1:0] loaded,

	// These stay as they are for as long as it is busy.
	input logic start, bank, is_first_chunk,
	input logic [`HEADER_POWER_BITS-1:0] power,
	input logic [`NODE_BITS-1:0] n_instructions,
	output logic is_busy,

	// A node's counts come `NODE_READ_CYCLES after its number.
	output logic has_node, overwrites,
	output logic [`NODE_BITS-1:0] node,
	output logic [LANES*`COUNT_BITS-1:0] counts
);
	localparam PER_BEAT = `BEAT_BITS / `INSTRUCTION_BITS, PART_BITS = $clog2(PER_BEAT);
	localparam BEAT_NUMBER_BITS = $clog2(NODES / PER_BEAT), PLANE_BITS = $clog2(`PLANES);
	localparam SUM_BITS = $clog2(SLICES * `SLICE_BEATS * `BEAT_BITS + 1);
	localparam FETCH_CYCLES = 2, TO_SUMS = SLICES + `SLICE_CYCLES + `CORRECTION_CYCLES;

	logic [`NODE_BITS-1:0] next, n_left;
	logic [PART_BITS-1:0] part;
	logic [`BEAT_BITS-1:0] fetched;
	logic [`INSTRUCTION_BITS-1:0] instruction;
	logic [LANES-1:0] next_lane;
	logic [`HEADER_POWER_BITS-1:0] late_power;
	logic [LANES*SUM_BITS-1:0] corrected;
	logic is_valid, late_bank, restarts;

	wire [`INSTRUCTION_DEPTH_BITS-1:0] own_depth = instruction[`INSTRUCTION_DEPTH];
	wire is_held = is_valid && instruction[`INSTRUCTION_HOLDS];
	wire unused = ^{load_address, instruction};

	block_ram #(.BITS(`BEAT_BITS), .DEPTH(NODES / PER_BEAT)) instructions (
		.clock, .write(loads && load_target == `TO_INSTRUCTIONS),
		.write_address(load_address[BEAT_NUMBER_BITS-1:0]), .written(loaded),
		.read_address(next[PART_BITS+:BEAT_NUMBER_BITS]), .read(fetched)
	);
	delay #(2, FETCH_CYCLES) pass_valid (clock, {is_busy, bank}, {is_valid, late_bank});
	delay #(1, TO_SUMS + 1 - `NODE_READ_CYCLES) pass_counts (
		clock, is_valid && instruction[`INSTRUCTION_COUNTS], has_node
	);
	delay #(2, FETCH_CYCLES + TO_SUMS + 1 - `NODE_READ_CYCLES) pass_start (
		clock, {start, is_first_chunk}, {restarts, overwrites}
	);
	delay #(`HEADER_POWER_BITS, FETCH_CYCLES + TO_SUMS) pass_power (clock, power, late_power);

	always_ff @(posedge clock) begin
		if (is_busy) {next, n_left, is_busy} <= {next + 1'b1, n_left - 1'b1, n_left != 1};
		if (start) {next, n_left, is_busy} <= {`NODE_BITS'(0), n_instructions, 1'b1};
		part <= next[PART_BITS-1:0];
		instruction <= fetched[part*`INSTRUCTION_BITS+:`INSTRUCTION_BITS];
		if (!is_valid) next_lane <= 1;
		else if (is_held) next_lane <= {next_lane[LANES-2:0], next_lane[LANES-1]};
		node <= restarts ? 0 : node + `NODE_BITS'(has_node);
		if (reset) is_busy <= 0;
	end

	for (genvar s = 0; s < SLICES; s++) begin : link
		logic is_loading;
		logic [`HEADER_TARGET_BITS-1:0] target;
		logic [`SLICE_BEATS-1:0] writes;
		logic [PLANE_BITS:0] write_address, read_address;
		logic [`BEAT_BITS-1:0] written;
		logic [`INSTRUCTION_DEPTH_BITS-1:0] depth, parent_depth;
		logic is_root, inverts;
		logic [LANES-1:0] holds;
		logic [(LANES+1)*SUM_BITS-1:0] earlier_sums, sums;

		if (s == 0) begin : first
			assign earlier_sums = 0;
			always_ff @(posedge clock) begin
				{is_loading, target, written} <= {loads, load_target, loaded};
				write_address <= {!bank, load_address[PLANE_BITS-1:0]};
				read_address <= {late_bank, instruction[`INSTRUCTION_PLANE]};
				depth <= own_depth;
				parent_depth <= instruction[`INSTRUCTION_NARROWS] ? own_depth : own_depth - 1;
				{is_root, inverts} <= {own_depth == 0, instruction[`INSTRUCTION_INVERTS]};
				holds <= is_held ? next_lane : 0;
			end
		end else begin : later
			assign earlier_sums = link[s-1].sums;
			always_ff @(posedge clock) begin
				{is_loading, target} <= {link[s-1].is_loading, link[s-1].target};
				{write_address, written} <= {link[s-1].write_address, link[s-1].written};
				{read_address, holds} <= {link[s-1].read_address, link[s-1].holds};
				{depth, parent_depth} <= {link[s-1].depth, link[s-1].parent_depth};
				{is_root, inverts} <= {link[s-1].is_root, link[s-1].inverts};
			end
		end
		for (genvar b = 0; b < `SLICE_BEATS; b++) begin : decode
			assign writes[b] = is_loading && target == `TO_PLANES + s * `SLICE_BEATS + b;
		end
		slice #(.LANES(LANES), .SUM_BITS(SUM_BITS)) slice (
			.clock, .writes, .write_address, .written, .read_address, .depth, .parent_depth,
			.is_root, .inverts, .holds, .sums(earlier_sums), .next_sums(sums)
		);
	end
	corrector #(.LANES(LANES), .SUM_BITS(SUM_BITS)) corrector (
		.clock, .holds(link[SLICES-1].holds), .sums(link[SLICES-1].sums), .counts(corrected)
	);

	always_ff @(posedge clock)
		for (int l = 0; l < LANES; l++)
			counts[l*`COUNT_BITS+:`COUNT_BITS] <=
				`COUNT_BITS'(corrected[l*SUM_BITS+:SUM_BITS]) << late_power;
endmodule
