// What both kernels have towards Vitis: registers, a reader and a writer. It starts the kernel, and
// once that has finished and its answers are in memory, it adds the receipt.
`include "interface.svh"

module shell #(
	parameter KERNEL = 0,
	parameter [63:0] SIZES = 0,
	parameter ARGUMENT_BITS = 32
) (
	input logic ap_clk, ap_rst_n,
	output logic interrupt,

	input logic s_axi_control_awvalid, s_axi_control_wvalid, s_axi_control_bready,
	input logic s_axi_control_arvalid, s_axi_control_rready,
	output logic s_axi_control_awready, s_axi_control_wready, s_axi_control_bvalid,
	output logic s_axi_control_arready, s_axi_control_rvalid,
	input logic [11:0] s_axi_control_awaddr, s_axi_control_araddr,
	input logic [31:0] s_axi_control_wdata,
	input logic [3:0] s_axi_control_wstrb,
	output logic [31:0] s_axi_control_rdata,
	output logic [1:0] s_axi_control_bresp, s_axi_control_rresp,

	output logic m_axi_gmem_awvalid, m_axi_gmem_wvalid, m_axi_gmem_wlast, m_axi_gmem_bready,
	output logic m_axi_gmem_arvalid, m_axi_gmem_rready,
	input logic m_axi_gmem_awready, m_axi_gmem_wready, m_axi_gmem_bvalid,
	input logic m_axi_gmem_arready, m_axi_gmem_rvalid, m_axi_gmem_rlast,
	output logic [63:0] m_axi_gmem_awaddr, m_axi_gmem_araddr,
	output logic [7:0] m_axi_gmem_awlen, m_axi_gmem_arlen,
	output logic [2:0] m_axi_gmem_awsize, m_axi_gmem_arsize,
	output logic [1:0] m_axi_gmem_awburst, m_axi_gmem_arburst,
	output logic [`BEAT_BITS-1:0] m_axi_gmem_wdata,
	output logic [`BEAT_BITS/8-1:0] m_axi_gmem_wstrb,
	input logic [`BEAT_BITS-1:0] m_axi_gmem_rdata,
	input logic [1:0] m_axi_gmem_bresp, m_axi_gmem_rresp,

	output logic [ARGUMENT_BITS-1:0] arguments,
	input logic [63:0] answers,
	output logic reset, start,
	input logic finished,
	input logic read_start,
	input logic [63:0] read_address,
	input logic [31:0] read_beats,
	output logic beat_valid, beat_is_last,
	output logic [`BEAT_BITS-1:0] beat,
	input logic answer_valid,
	input logic [`BEAT_BITS-1:0] answer,
	output logic answers_crowded
);
	localparam [2:0] IDLE = 0, WORK = 1, FLUSH = 2, SIGN = 3, CLOSE = 4;
	localparam [1:0] INCREMENTING = 1;

	logic [2:0] state;
	logic running, written, bus_error;
	logic [`RECEIPT_CYCLES_BITS-1:0] cycles;
	logic [`BEAT_BITS-1:0] receipt;

	wire clock = ap_clk;
	wire done = state == CLOSE && written;
	wire unused = m_axi_gmem_rlast;

	assign {s_axi_control_bresp, s_axi_control_rresp} = 0;
	assign {m_axi_gmem_awsize, m_axi_gmem_arsize} = {2{3'($clog2(`BEAT_BITS / 8))}};
	assign {m_axi_gmem_awburst, m_axi_gmem_arburst} = {2{INCREMENTING}};
	assign {m_axi_gmem_bready, m_axi_gmem_rready} = 2'b11;
	assign m_axi_gmem_wstrb = '1;

	control #(.ARGUMENT_BITS(ARGUMENT_BITS)) control (
		.clock, .reset, .interrupt, .running, .done, .arguments,
		.awvalid(s_axi_control_awvalid), .awready(s_axi_control_awready),
		.awaddr(s_axi_control_awaddr), .wvalid(s_axi_control_wvalid),
		.wready(s_axi_control_wready), .wdata(s_axi_control_wdata), .wstrb(s_axi_control_wstrb),
		.bvalid(s_axi_control_bvalid), .bready(s_axi_control_bready),
		.arvalid(s_axi_control_arvalid), .arready(s_axi_control_arready),
		.araddr(s_axi_control_araddr), .rvalid(s_axi_control_rvalid),
		.rready(s_axi_control_rready), .rdata(s_axi_control_rdata)
	);
	reader reader (
		.clock, .reset, .start(read_start), .address(read_address), .n_beats(read_beats),
		.beat_valid, .beat_is_last, .beat,
		.arvalid(m_axi_gmem_arvalid), .arready(m_axi_gmem_arready), .araddr(m_axi_gmem_araddr),
		.arlen(m_axi_gmem_arlen), .rvalid(m_axi_gmem_rvalid), .rdata(m_axi_gmem_rdata)
	);
	writer writer (
		.clock, .reset, .start, .address(answers), .push(answer_valid || state == SIGN),
		.flush(state == FLUSH || state == CLOSE), .beat(state == SIGN ? receipt : answer),
		.crowded(answers_crowded), .empty(written),
		.awvalid(m_axi_gmem_awvalid), .awready(m_axi_gmem_awready), .awaddr(m_axi_gmem_awaddr),
		.awlen(m_axi_gmem_awlen), .wvalid(m_axi_gmem_wvalid), .wready(m_axi_gmem_wready),
		.wlast(m_axi_gmem_wlast), .wdata(m_axi_gmem_wdata), .bvalid(m_axi_gmem_bvalid)
	);

	always_comb begin
		receipt = 0;
		receipt[`RECEIPT_MAGIC] = `MAGIC;
		receipt[`RECEIPT_VERSION] = `VERSION;
		receipt[`RECEIPT_KERNEL] = KERNEL;
		receipt[`RECEIPT_BUS_ERROR] = bus_error;
		receipt[`RECEIPT_CYCLES] = cycles;
		receipt[`RECEIPT_SIZES] = SIZES;
	end

	always_ff @(posedge clock) begin
		reset <= !ap_rst_n;
		start <= state == IDLE && running;
		cycles <= cycles + 1;
		if ((m_axi_gmem_rvalid && m_axi_gmem_rresp != 0) ||
			(m_axi_gmem_bvalid && m_axi_gmem_bresp != 0))
			bus_error <= 1;
		case (state)
			IDLE: {state, cycles, bus_error} <= {running ? WORK : IDLE, 32'b0, 1'b0};
			WORK: if (finished) state <= FLUSH;
			FLUSH: if (written) state <= SIGN;
			SIGN: state <= CLOSE;
			default: if (written) state <= IDLE;
		endcase
		if (reset) {state, start} <= {IDLE, 1'b0};
	end
endmodule
