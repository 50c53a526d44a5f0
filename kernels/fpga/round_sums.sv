// Adds up the answers of a stage's rounds, which all come in the same order. It keeps those of each
// round but the last, and passes that one's on, `ROUND_SUM_CYCLES later.
`include "interface.svh"
`include "timing.svh"

module round_sums #(
	parameter DEPTH = 1024
) (
	input logic clock,

	// These stay as they are from the start to the round's last answer.
	input logic start, is_first_round, is_last_round,

	input logic has_sum,
	input logic [`BEAT_BITS-1:0] sum,
	output logic answer_valid,
	output logic [`BEAT_BITS-1:0] answer
);
	localparam BITS = `SUM_TERMS_BITS + `SUM_OCCUPIED_BITS;

	logic [$clog2(DEPTH)-1:0] read_address, write_address;
	logic [`SUM_TERMS_BITS-1:0] terms, kept_terms, total_terms;
	logic [`SUM_OCCUPIED_BITS-1:0] occupied, kept_occupied, total_occupied;
	logic adds, keeps;

	wire unused = ^sum;

	ultra_ram #(.BITS(BITS), .DEPTH(DEPTH)) kept (
		.clock, .write(keeps), .write_address, .written({total_terms, total_occupied}),
		.read_address, .read({kept_terms, kept_occupied})
	);
	delay #(1 + BITS, `ULTRA_RAM_CYCLES) pass_sum (
		clock, {has_sum, sum[`SUM_TERMS], sum[`SUM_OCCUPIED]}, {adds, terms, occupied}
	);

	always_comb begin
		answer = 0;
		answer[`SUM_TERMS] = total_terms;
		answer[`SUM_OCCUPIED] = total_occupied;
	end

	always_ff @(posedge clock) begin
		total_terms <= terms + (is_first_round ? 0 : kept_terms);
		total_occupied <= occupied + (is_first_round ? 0 : kept_occupied);
		{answer_valid, keeps} <= {adds && is_last_round, adds && !is_last_round};
		if (has_sum) read_address <= read_address + 1;
		if (keeps) write_address <= write_address + 1;
		if (start) {read_address, write_address} <= 0;
	end
endmodule
