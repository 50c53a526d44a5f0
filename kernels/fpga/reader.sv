// Streams a stretch of card memory, which is not empty. The kernel takes each beat as it comes, so
// the interconnect is never held up. Bursts end at multiples of their full length, hence at 4 KB.
`include "interface.svh"

module reader (
	input logic clock, reset,
	input logic start,
	input logic [63:0] address,
	input logic [31:0] n_beats,
	output logic beat_valid, beat_is_last,
	output logic [`BEAT_BITS-1:0] beat,

	output logic arvalid,
	input logic arready, rvalid,
	output logic [63:0] araddr,
	output logic [7:0] arlen,
	input logic [`BEAT_BITS-1:0] rdata
);
	localparam BYTE_BITS = $clog2(`BEAT_BITS / 8), BURST_BITS = $clog2(`BURST_BEATS);

	// All lengths are less one, as AXI has them.
	logic [31:0] to_ask, to_receive;
	logic asking, is_last_burst;

	wire [BURST_BITS-1:0] to_boundary = ~araddr[BYTE_BITS+:BURST_BITS];
	wire fits = to_ask <= 32'(to_boundary);

	always_ff @(posedge clock) begin
		if (start) begin
			{asking, araddr} <= {1'b1, address};
			to_ask <= n_beats - 1;
			to_receive <= n_beats - 1;
		end else if (asking && !arvalid) begin
			{arvalid, is_last_burst} <= {1'b1, fits};
			arlen <= fits ? to_ask[7:0] : 8'(to_boundary);
		end else if (arvalid && arready) begin
			{arvalid, asking} <= {1'b0, !is_last_burst};
			araddr <= (araddr | 64'(`BURST_BEATS * `BEAT_BITS / 8 - 1)) + 1;
			to_ask <= to_ask - 32'(arlen) - 1;
		end
		if (rvalid) to_receive <= to_receive - 1;
		{beat_valid, beat_is_last, beat} <= {rvalid, rvalid && to_receive == 0, rdata};
		if (reset) {asking, arvalid, beat_valid, beat_is_last} <= 0;
	end
endmodule
