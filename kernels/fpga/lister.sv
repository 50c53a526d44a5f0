// Lists each pass's tails in colexicographic order, and each tail's cells, one a cycle. The first
// position runs fastest. A position takes each of its column's planes, and then none: the margin,
// from which the inverter gets the last state. A position beyond the tail is always at its margin.
`include "interface.svh"
`include "timing.svh"

module lister #(
	parameter LANES = 8
) (
	input logic clock, reset,

	input logic loading_side, loads, // the next stage's passes load while these are listed
	input logic [`HEADER_TARGET_BITS-1:0] load_target,
	input logic [`NODE_BITS-1:0] load_address,
	input logic [`BEAT_BITS-1:0] loaded,

	input logic start, is_crowded, listing_side,
	input logic [$clog2(`PASSES):0] n_passes,

	output logic has_cell, ends_tail, ends_round,
	output logic [`MAX_TAIL-1:0] at_first, at_margin,
	output logic [$clog2(`PRIORS)-1:0] prior,
	output logic [LANES-1:0] ends,
	output logic [`NODE_BITS-1:0] node // `ADDRESS_CYCLES later
);
	localparam [2:0] IDLE = 0, READ_PASS = 1, BEGIN_PASS = 2, READ_COLUMNS = 3, ADD_PRIORS = 4;
	localparam [2:0] OFFER = 5;
	localparam PLANE_BITS = $clog2(`PLANES), PRIOR_BITS = $clog2(`PRIORS);
	localparam PASS_BITS = $clog2(`PASSES), STATE_BITS = `COLUMN_PLANES_BITS;
	localparam OFFSETS_BITS = `MAX_TAIL * `NODE_BITS;

	// The next tail is made ready while the cells of this one are listed.
	logic [2:0] state;
	logic [PASS_BITS:0] pass_number;
	logic [`BEAT_BITS-1:0] pass;
	logic [`MAX_TAIL-1:0] is_used, can_rise, is_high;
	logic [`MAX_TAIL*PRIOR_BITS-1:0] prior_parts;
	logic [PRIOR_BITS-1:0] parts_sum, next_prior;
	logic is_last_pass, is_listing, is_last_tail;

	logic [`NODE_BITS-1:0] root, top_root, late_root, low_sum, high_sum;

	// Whether the cell has a plane of a column from FIRST_TOP on, which tells the trie of its node.
	wire has_high = (is_high & ~at_margin) != 0;
	wire takes = state == OFFER && (!is_listing || ends_tail);
	wire unused = ^{load_address, pass};

	assign has_cell = is_listing && !is_crowded;
	assign ends_tail = has_cell && &at_margin;
	assign ends_round = ends_tail && is_last_tail;

	block_ram #(.BITS(`BEAT_BITS), .DEPTH(2 * `PASSES)) passes (
		.clock, .write(loads && load_target == `TO_PASSES),
		.write_address({loading_side, load_address[PASS_BITS-1:0]}), .written(loaded),
		.read_address({listing_side, pass_number[PASS_BITS-1:0]}), .read(pass)
	);
	delay #(`NODE_BITS, 2) pass_root (clock, has_high ? top_root : root, late_root);

	always_comb begin
		parts_sum = 0;
		for (int p = 0; p < `MAX_TAIL; p++) parts_sum += prior_parts[p*PRIOR_BITS+:PRIOR_BITS];
	end

	always_ff @(posedge clock) begin
		is_last_pass <= pass_number + 1'b1 == n_passes;
		is_used <= ~({`MAX_TAIL{1'b1}} << pass[`PASS_TAIL]);
		next_prior <= parts_sum;
		case (state)
			IDLE: {state, pass_number} <= {start ? READ_PASS : IDLE, (PASS_BITS + 1)'(0)};
			READ_PASS: state <= BEGIN_PASS;
			BEGIN_PASS: state <= READ_COLUMNS;
			READ_COLUMNS: state <= ADD_PRIORS;
			ADD_PRIORS: state <= OFFER;
			default:
			if (takes && can_rise != 0) state <= READ_COLUMNS;
			else if (takes)
				{state, pass_number} <= {is_last_pass ? IDLE : READ_PASS, pass_number + 1'b1};
		endcase
		if (ends_tail) is_listing <= 0;
		if (takes) begin
			{is_listing, is_last_tail} <= {1'b1, is_last_pass && can_rise == 0};
			{root, top_root} <= {pass[`PASS_ROOT], pass[`PASS_TOP_ROOT]};
			ends <= LANES'(pass[`PASS_ENDS]);
			prior <= pass[`PASS_FIRST_PRIOR] + next_prior;
		end
		if (reset) {state, is_listing} <= {IDLE, 1'b0};

		low_sum <= position[0].offset + position[1].offset + position[2].offset;
		high_sum <= position[3].offset + position[4].offset + late_root;
		node <= low_sum + high_sum;
	end

	for (genvar p = 0; p < `MAX_TAIL; p++) begin : position
		localparam [`MAX_TAIL-1:0] BELOW = (1 << p) - 1;

		logic [PLANE_BITS-1:0] place, bound, first_plane, plane;
		logic [`BEAT_BITS-1:0] column;
		logic [STATE_BITS-1:0] n_planes, n_left;
		logic [OFFSETS_BITS-1:0] offsets;
		logic [`NODE_BITS-1:0] offset;
		logic [$clog2(`MAX_TAIL)-1:0] n_above, depth;
		logic had_plane;

		wire [`COLUMN_PRIORS_BITS-1:0] priors = column[`COLUMN_PRIORS];
		wire moves = has_cell && (at_margin & BELOW) == BELOW;
		wire unused_here = ^{column, priors};

		block_ram #(.BITS(`BEAT_BITS), .DEPTH(`PLANES)) columns (
			.clock, .write(loads && load_target == `TO_COLUMNS),
			.write_address(load_address[PLANE_BITS-1:0]), .written(loaded), .read_address(place),
			.read(column)
		);
		block_ram #(.BITS(OFFSETS_BITS), .DEPTH(`PLANES)) plane_offsets (
			.clock, .write(loads && load_target == `TO_OFFSETS),
			.write_address(load_address[PLANE_BITS-1:0]), .written(loaded[OFFSETS_BITS-1:0]),
			.read_address(plane), .read(offsets)
		);

		if (p == `MAX_TAIL - 1) begin : top
			assign bound = pass[`PASS_COLUMNS];
		end else begin : lower
			assign bound = is_used[p+1] ? position[p+1].place : pass[`PASS_COLUMNS];
		end
		assign prior_parts[p*PRIOR_BITS+:PRIOR_BITS] =
			is_used[p] ? priors[p*PRIOR_BITS+:PRIOR_BITS] : 0;

		// The trie begins at the highest column.
		always_comb begin
			n_above = 0;
			for (int above = p + 1; above < `MAX_TAIL; above++) n_above += 3'(!at_margin[above]);
		end

		always_ff @(posedge clock) begin
			// The lowest place that can rise does, and those below it begin again.
			can_rise[p] <= is_used[p] && place + 1'b1 != bound;
			if (takes && (can_rise & BELOW) == 0) place <= can_rise[p] ? place + 1'b1 : PLANE_BITS'(p);
			if (state == BEGIN_PASS)
				place <= pass[`PASS_TAIL] == p + 1 ? pass[`PASS_FIRST_TOP] : PLANE_BITS'(p);

			if (takes) begin
				{first_plane, plane} <= {2{column[`COLUMN_FIRST_PLANE]}};
				{n_planes, n_left} <= {2{is_used[p] ? column[`COLUMN_PLANES] : STATE_BITS'(0)}};
				{at_first[p], at_margin[p]} <= {1'b1, !is_used[p]};
				is_high[p] <= place >= pass[`PASS_FIRST_TOP];
			end else if (moves && at_margin[p]) begin
				{plane, n_left} <= {first_plane, n_planes};
				{at_first[p], at_margin[p]} <= {1'b1, n_planes == 0};
			end else if (moves) begin
				{plane, n_left} <= {plane + 1'b1, n_left - 1'b1};
				{at_first[p], at_margin[p]} <= {1'b0, n_left == 1};
			end

			{had_plane, depth} <= {!at_margin[p], n_above + 3'(!has_high)};
			offset <= 0;
			for (int d = 0; d < `MAX_TAIL - p; d++)
				if (had_plane && depth == 3'(d)) offset <= offsets[d*`NODE_BITS+:`NODE_BITS];
		end
	end
endmodule
