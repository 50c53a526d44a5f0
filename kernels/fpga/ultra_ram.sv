// A block_ram in UltraRAM. A read takes `ULTRA_RAM_CYCLES, whose registers Vivado moves into the
// cascade of a deep memory.
`include "timing.svh"

module ultra_ram #(
	parameter BITS = 1,
	parameter DEPTH = 2
) (
	input logic clock,
	input logic write,
	input logic [$clog2(DEPTH)-1:0] write_address,
	input logic [BITS-1:0] written,
	input logic [$clog2(DEPTH)-1:0] read_address,
	output logic [BITS-1:0] read
);
	logic [BITS-1:0] word;

	block_ram #(.BITS(BITS), .DEPTH(DEPTH), .STYLE("ultra")) memory (
		.clock, .write, .write_address, .written, .read_address, .read(word)
	);
	delay #(BITS, `ULTRA_RAM_CYCLES - 1) pass (clock, word, read);
endmodule
