// Counts a row a cycle into one query's table: the paper's count-up module, for all parent
// configurations at once. Of a table with more than CELLS cells, it counts one window.
//
// Lanes form a chain, in which each signal takes a cycle from one to the next, so that no wire is
// long. An order follows its row by `CELL_CYCLES, and a count its order by `COUNTER_CYCLES.
`include "interface.svh"
`include "timing.svh"

module lane #(
	parameter CELLS = 16
) (
	input logic clock,
	input logic [`LANE_BITS-1:0] place,

	input logic is_row,
	input logic [`QUERY_BEATS-1:0] query_part,
	input logic [`LANE_BITS-1:0] query_lane,
	input logic [`BEAT_BITS-1:0] beat,
	output logic next_is_row,
	output logic [`QUERY_BEATS-1:0] next_query_part,
	output logic [`LANE_BITS-1:0] next_query_lane,
	output logic [`BEAT_BITS-1:0] next_beat,

	// The operand is a weight to count, or else a cell.
	input logic [`ORDER_BITS-1:0] order,
	input logic [`LANE_BITS-1:0] order_lane,
	input logic [`ROW_WEIGHT_BITS-1:0] operand, count,
	output logic [`ORDER_BITS-1:0] next_order,
	output logic [`LANE_BITS-1:0] next_order_lane,
	output logic [`ROW_WEIGHT_BITS-1:0] next_operand, next_count
);
	// verilator no_inline_module
	localparam CELL_BITS = $clog2(CELLS), COUNT_BITS = `ROW_WEIGHT_BITS;

	logic [`TAPS-CELL_BITS-1:0] window;
	logic [`TAPS-1:0] number;

	// Stages: 1 reads, 2 adds, 3 writes. What 3 writes, or just wrote, is not in what was read.
	logic [CELL_BITS-1:0] cell_1, cell_2, cell_3;
	logic writes_1, writes_2, writes_3, zeroes_1, zeroes_2, gives_1, gives_2;
	logic follows_next, follows_second;
	logic [COUNT_BITS-1:0] weight, stored, sum, earlier_sum;

	wire [`QUERY_BEATS-1:0] load_part = query_lane == place ? query_part : 0;
	wire [`QUERY_EXTRA_BITS-1:0] extra = beat[`QUERY_EXTRA];
	wire counts = order == `ORDER_COUNT;
	wire takes = order == `ORDER_TAKE && order_lane == place;
	wire [COUNT_BITS-1:0] so_far = follows_next ? sum : follows_second ? earlier_sum : stored;
	wire unused = ^extra;

	cell_number cell_number (
		.clock, .load_part, .loaded_taps(beat[0+:`TAPS/`QUERY_BEATS*`TAP_BITS]),
		.word(beat[`ROW_WORD]), .word_number(beat[`ROW_WORD_NUMBER]), .word_valid(is_row), .number
	);
	block_ram #(.BITS(COUNT_BITS), .DEPTH(CELLS)) counters (
		.clock, .write(writes_3), .write_address(cell_3), .written(sum), .read_address(cell_1),
		.read(stored)
	);

	always_ff @(posedge clock) begin
		{next_is_row, next_query_part, next_query_lane} <= {is_row, query_part, query_lane};
		{next_order, next_order_lane} <= {order, order_lane};
		next_beat <= beat;
		next_operand <= operand;
		if (load_part[`PART_WINDOW]) window <= extra[`TAPS-CELL_BITS-1:0];

		cell_1 <= counts ? number[CELL_BITS-1:0] : operand[CELL_BITS-1:0];
		writes_1 <= counts ? number[`TAPS-1:CELL_BITS] == window : order == `ORDER_CLEAR || takes;
		zeroes_1 <= !counts;
		gives_1 <= takes || (order == `ORDER_READ && order_lane == place);

		{cell_2, writes_2, zeroes_2, gives_2} <= {cell_1, writes_1, zeroes_1, gives_1};
		weight <= next_operand;
		follows_next <= writes_2 && cell_2 == cell_1;
		follows_second <= writes_3 && cell_3 == cell_1;

		{cell_3, writes_3} <= {cell_2, writes_2};
		sum <= zeroes_2 ? 0 : so_far + weight;
		earlier_sum <= sum;
		next_count <= gives_2 ? so_far : count;
	end
endmodule
