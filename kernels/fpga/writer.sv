// Queues beats, and writes them one after the other from the start of a page. A burst begins only
// once all its beats are here. After `crowded` rises, there is room for half the queue.
`include "interface.svh"

module writer (
	input logic clock, reset,
	input logic start,
	input logic [63:0] address,
	input logic push, flush,
	input logic [`BEAT_BITS-1:0] beat,
	output logic crowded, empty,

	output logic awvalid, wvalid, wlast,
	input logic awready, wready, bvalid,
	output logic [63:0] awaddr,
	output logic [7:0] awlen,
	output logic [`BEAT_BITS-1:0] wdata
);
	localparam DEPTH = 512;

	(* ram_style = "block", no_rw_check *) logic [`BEAT_BITS-1:0] queue[DEPTH];
	logic [$clog2(DEPTH)-1:0] head, tail;
	logic [$clog2(DEPTH):0] level;
	logic [7:0] to_send, length;
	logic [$clog2(`BURSTS_IN_FLIGHT):0] n_unanswered;
	logic busy;

	wire has_burst = level >= `BURST_BEATS;
	wire begins = !busy && n_unanswered != `BURSTS_IN_FLIGHT && (has_burst || (flush && level != 0));
	wire pop = to_send != 0 && (!wvalid || wready);

	assign empty = !busy && level == 0 && n_unanswered == 0;

	always_ff @(posedge clock) begin
		if (push) queue[tail] <= beat;
		if (pop) wdata <= queue[head];
	end

	always_ff @(posedge clock) begin
		if (push) tail <= tail + 1;
		level <= level + 10'(push) - 10'(pop);
		crowded <= level >= DEPTH / 2;

		if (awready) awvalid <= 0;
		if (wready) wvalid <= 0;
		if (begins != bvalid) n_unanswered <= begins ? n_unanswered + 1 : n_unanswered - 1;
		if (begins) begin
			{busy, awvalid} <= 2'b11;
			{to_send, length} <= {2{has_burst ? 8'(`BURST_BEATS) : level[7:0]}};
			awlen <= has_burst ? 8'(`BURST_BEATS - 1) : level[7:0] - 1;
		end
		if (pop) begin
			{wvalid, wlast} <= {1'b1, to_send == 1};
			head <= head + 1;
			to_send <= to_send - 1;
		end
		if (busy && !awvalid && !wvalid && to_send == 0)
			{busy, awaddr} <= {1'b0, awaddr + 64'(length) * (`BEAT_BITS / 8)};
		if (start) awaddr <= address;
		if (reset) {head, tail, level, to_send, n_unanswered, busy, awvalid, wvalid} <= 0;
	end

`ifdef VERILATOR
	logic was_reset;

	initial was_reset = 0;
	always_ff @(posedge clock)
		if (reset) was_reset <= 1;
		else if (was_reset) assert (level <= DEPTH);
`endif
endmodule
