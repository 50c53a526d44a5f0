// For one position of a tail, turns the counts at its margin into those of its last state, by taking
// away its other states'. It keeps their sum for each cell of the positions below, and takes a cycle.
`include "interface.svh"

module inverter #(
	parameter LANES = 8
) (
	input logic clock, reset,
	input logic has_cell, at_first, at_margin, ends_cells_below,
	input logic [LANES*`COUNT_BITS-1:0] counts,
	output logic [LANES*`COUNT_BITS-1:0] inverted
);
	localparam CELL_BITS = $clog2(`MAX_STRIDE);

	logic [LANES*`COUNT_BITS-1:0] read, results, last_results;
	logic [CELL_BITS-1:0] cell_below;
	logic is_only_cell; // so its sums were being written as they were read

	wire [CELL_BITS-1:0] next_cell = !has_cell ? cell_below : ends_cells_below ? 0 : cell_below + 1;
	wire [LANES*`COUNT_BITS-1:0] earlier = at_first ? 0 : is_only_cell ? last_results : read;

	// No sums are needed after the margin, so one adder does for both.
	block_ram #(.BITS(LANES * `COUNT_BITS), .DEPTH(`MAX_STRIDE)) sums (
		.clock, .write(has_cell), .write_address(cell_below), .written(results),
		.read_address(next_cell), .read
	);

	for (genvar l = 0; l < LANES; l++) begin : lane
		wire [`COUNT_BITS-1:0] others = earlier[l*`COUNT_BITS+:`COUNT_BITS];

		adder #(`COUNT_BITS) adder (
			.a(counts[l*`COUNT_BITS+:`COUNT_BITS]), .b(at_margin ? ~others : others),
			.carry(at_margin), .sum(results[l*`COUNT_BITS+:`COUNT_BITS])
		);
	end

	always_ff @(posedge clock) begin
		inverted <= at_margin ? results : counts;
		{last_results, is_only_cell} <= {results, has_cell && next_cell == cell_below};
		cell_below <= reset ? 0 : next_cell;
	end
endmodule
