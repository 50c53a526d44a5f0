// A table of 64 words of 64 bits, the first lowest. A read takes a cycle.
module block_rom #(
	parameter [4095:0] WORDS = 0
) (
	input logic clock,
	input logic [5:0] address,
	output logic [63:0] read
);
	(* rom_style = "block" *) logic [63:0] words[64];

	initial for (int i = 0; i < 64; i++) words[i] = WORDS[64*i+:64];

	always_ff @(posedge clock) read <= words[address];
endmodule
