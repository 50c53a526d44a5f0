// Each lane's count for each node of the tries, on two sides. On `side`, the counter adds to them,
// or the host sends them. From the other, the lister's cells read them, or they go back to the host,
// one group of lanes after the other.
`include "interface.svh"
`include "timing.svh"

module node_store #(
	parameter LANES = 8,
	parameter NODES = 1024
) (
	input logic clock, reset, side,

	input logic loads,
	input logic [`HEADER_TARGET_BITS-1:0] load_target,
	input logic [`NODE_BITS-1:0] load_address,
	input logic [`BEAT_BITS-1:0] loaded,

	input logic has_node, overwrites,
	input logic [`NODE_BITS-1:0] node,
	input logic [LANES*`COUNT_BITS-1:0] added,

	input logic [`NODE_BITS-1:0] wanted_node,
	output logic [LANES*`COUNT_BITS-1:0] counts, // `NODE_READ_CYCLES later

	input logic start_sending, answers_crowded,
	output logic answer_valid, has_sent,
	output logic [`BEAT_BITS-1:0] answer
);
	localparam GROUPS = LANES / `GROUP_LANES, GROUP_BITS = $clog2(GROUPS);
	localparam ADDRESS_BITS = $clog2(NODES);

	logic [ADDRESS_BITS-1:0] write_address, late_node, last_node, last_sent, sent_node;
	logic [GROUP_BITS-1:0] sent_group, late_group;
	logic [GROUPS-1:0] writes;
	logic [LANES*`COUNT_BITS-1:0] written;
	logic is_sending, adds, late_overwrites;

	wire sends = is_sending && !answers_crowded;
	wire ends_group = sends && sent_node == last_sent;
	wire ends_sending = ends_group && &sent_group;
	wire [ADDRESS_BITS-1:0] taken_node = is_sending ? sent_node : ADDRESS_BITS'(wanted_node);
	wire [LANES*`COUNT_BITS-1:0] earlier = late_overwrites ? 0 : side ? half[1].read : half[0].read;
	wire unused = ^{load_address, node, wanted_node};

	assign counts = side ? half[0].read : half[1].read;

	delay #(ADDRESS_BITS + 2, `NODE_READ_CYCLES) pass_node (
		clock, {has_node, overwrites, ADDRESS_BITS'(node)}, {adds, late_overwrites, late_node}
	);
	delay #(GROUP_BITS, `NODE_READ_CYCLES) pass_group (clock, sent_group, late_group);
	delay #(2, `NODE_READ_CYCLES + 1) pass_sends (
		clock, {sends, ends_sending}, {answer_valid, has_sent}
	);

	always_ff @(posedge clock) begin
		write_address <= adds ? late_node : ADDRESS_BITS'(load_address);
		for (int g = 0; g < GROUPS; g++)
			writes[g] <= adds || (loads && load_target == `HEADER_TARGET_BITS'(`TO_NODES + g));
		for (int low = 0; low < LANES * `COUNT_BITS; low += `COUNT_BITS)
			written[low+:`COUNT_BITS] <= adds ? earlier[low+:`COUNT_BITS] + added[low+:`COUNT_BITS]
				: loaded[low%`BEAT_BITS+:`COUNT_BITS];
		if (has_node) last_node <= ADDRESS_BITS'(node);

		if (sends) sent_node <= ends_group ? 0 : sent_node + 1;
		if (ends_group) sent_group <= sent_group + 1;
		if (start_sending) {is_sending, last_sent} <= {1'b1, last_node};
		if (start_sending) {sent_node, sent_group} <= 0;
		if (ends_sending || reset) is_sending <= 0;
		answer <= counts[late_group*`BEAT_BITS+:`BEAT_BITS];
	end

	for (genvar s = 0; s < 2; s++) begin : half
		logic [ADDRESS_BITS-1:0] read_address;
		logic [LANES*`COUNT_BITS-1:0] read;

		always_ff @(posedge clock) read_address <= side == s ? ADDRESS_BITS'(node) : taken_node;

		for (genvar g = 0; g < GROUPS; g++) begin : group
			ultra_ram #(.BITS(`BEAT_BITS), .DEPTH(NODES)) nodes (
				.clock, .write(writes[g] && side == s), .write_address,
				.written(written[g*`BEAT_BITS+:`BEAT_BITS]), .read_address,
				.read(read[g*`BEAT_BITS+:`BEAT_BITS])
			);
		end
	end
endmodule
