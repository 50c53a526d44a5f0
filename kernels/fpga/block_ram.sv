// A read takes a cycle. Nothing relies on what it gives for a word that is being written.
module block_ram #(
	parameter BITS = 1,
	parameter DEPTH = 2,
	/* verilator lint_off UNUSEDPARAM */
	parameter STYLE = "block"
	/* verilator lint_on UNUSEDPARAM */
) (
	input logic clock,
	input logic write,
	input logic [$clog2(DEPTH)-1:0] write_address,
	input logic [BITS-1:0] written,
	input logic [$clog2(DEPTH)-1:0] read_address,
	output logic [BITS-1:0] read
);
	(* ram_style = STYLE, no_rw_check *) logic [BITS-1:0] words[DEPTH];

	always_ff @(posedge clock) begin
		if (write) words[write_address] <= written;
		read <= words[read_address];
`ifdef VERILATOR
		if (write && write_address == read_address) read <= ~words[read_address];
`endif
	end
endmodule
