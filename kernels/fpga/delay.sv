// Its input, CYCLES later. LUTs are what is scarce, so a short delay stays in flip-flops, and a large
// one goes round a block RAM.
module delay #(
	parameter BITS = 1,
	parameter CYCLES = 1
) (
	input logic clock,
	input logic [BITS-1:0] early,
	output logic [BITS-1:0] late
);
	localparam MAX_FLIP_FLOP_CYCLES = 5, MAX_LUTS = 24, LUT_CYCLES = 32;

	if (CYCLES <= MAX_FLIP_FLOP_CYCLES) begin : flip_flops
		(* shreg_extract = "no" *) logic [CYCLES*BITS-1:0] held;

		always_ff @(posedge clock) held <= (CYCLES * BITS)'({held, early});
		assign late = held[(CYCLES-1)*BITS+:BITS];
	end else if (BITS * ((CYCLES + LUT_CYCLES - 1) / LUT_CYCLES) <= MAX_LUTS) begin : shift_registers
		logic [CYCLES*BITS-1:0] held;

		always_ff @(posedge clock) held <= (CYCLES * BITS)'({held, early});
		assign late = held[(CYCLES-1)*BITS+:BITS];
	end else begin : ring
		localparam PLACE_BITS = $clog2(CYCLES);

		logic [PLACE_BITS-1:0] oldest = 0;
		logic [BITS-1:0] read;

		block_ram #(.BITS(BITS), .DEPTH(1 << PLACE_BITS)) memory (
			.clock, .write(1'b1), .write_address(oldest + PLACE_BITS'(CYCLES - 2)), .written(early),
			.read_address(oldest), .read
		);

		always_ff @(posedge clock) {oldest, late} <= {oldest + 1'b1, read};
	end
endmodule
