// The AXI4-Lite registers of Vitis's ap_ctrl_hs protocol, and the arguments after them.
`include "interface.svh"

module control #(
	parameter ARGUMENT_BITS = 32
) (
	input logic clock, reset,
	input logic awvalid, wvalid, bready, arvalid, rready,
	output logic awready, wready, bvalid, arready, rvalid,
	input logic [11:0] awaddr, araddr,
	input logic [31:0] wdata,
	input logic [3:0] wstrb,
	output logic [31:0] rdata,
	output logic interrupt,

	output logic running,
	input logic done,
	output logic [ARGUMENT_BITS-1:0] arguments
);
	localparam CONTROL = 0, GLOBAL_ENABLE = 4, ENABLE = 8, STATUS = 12;

	logic [11:0] address;
	logic was_done, interrupts_on;
	logic [1:0] enabled, raised;

	wire writing = wvalid && wready;
	wire writing_flags = writing && wstrb[0];
	wire reading = arvalid && arready;

	assign awready = !wready && !bvalid;
	assign arready = !rvalid;

	always_ff @(posedge clock) begin
		if (awvalid && awready) {wready, address} <= {1'b1, awaddr};
		if (writing) {wready, bvalid} <= 2'b01;
		else if (bready) bvalid <= 0;
		if (reading) rvalid <= 1;
		else if (rready) rvalid <= 0;

		if (writing_flags && address == CONTROL && wdata[0]) running <= 1;
		if (writing_flags && address == GLOBAL_ENABLE) interrupts_on <= wdata[0];
		if (writing_flags && address == ENABLE) enabled <= wdata[1:0];
		raised <= (writing_flags && address == STATUS ? raised ^ wdata[1:0] : raised) |
			(done ? enabled : 2'b00);
		interrupt <= interrupts_on && raised != 0;
		if (reading && araddr == CONTROL) was_done <= 0;
		if (done) {running, was_done} <= 2'b01;

		if (reset) begin
			{wready, bvalid, rvalid, running, was_done} <= 0;
			{interrupts_on, enabled, raised, interrupt} <= 0;
		end
	end

	always_ff @(posedge clock) begin
		for (int i = 0; i < ARGUMENT_BITS / 8; i++)
			if (writing && wstrb[i%4] && address == 12'(`FIRST_ARGUMENT + i / 4 * 4))
				arguments[i*8+:8] <= wdata[i%4*8+:8];
		if (reading) begin
			case (araddr)
				// Ready, idle, done, start. The kernel is ready for more just when it is done.
				CONTROL: rdata <= 32'({was_done, !running, was_done, running});
				GLOBAL_ENABLE: rdata <= 32'(interrupts_on);
				ENABLE: rdata <= 32'(enabled);
				STATUS: rdata <= 32'(raised);
				default: rdata <= 0;
			endcase
			for (int i = 0; i < ARGUMENT_BITS / 32; i++)
				if (araddr == 12'(`FIRST_ARGUMENT + i * 4)) rdata <= arguments[i*32+:32];
		end
	end
endmodule
