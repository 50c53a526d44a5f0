// Local scores. A subset of columns is a head, its highest columns, and a tail. Each lane holds the
// rows of one cell of a head, and the lanes walk a trie of the tails' planes together. That counts
// only cells without a last state. The others follow by subtraction, as each tail's cells stream on
// to the calc-term and add-term stages of Miyagi and Takase.
//
// A run is a row of stages, and a stage has one round of chunks or more. Each round is counted on one
// side of the node store, while the one before is scored, or sent back, from the other. No state is
// kept from one run to the next.
`include "interface.svh"
`include "timing.svh"

module score_kernel #(
	parameter SLICES = 1,
	parameter LANES = 8,
	parameter NODE_BLOCKS = 1,
	parameter TERMS = 128
) (
	input logic clock, reset, start,
	output logic finished,
	input logic [63:0] data, queries,
	input logic [31:0] n_query_beats, term_bits, scale, is_entropy,

	output logic read_start,
	output logic [63:0] read_address,
	output logic [31:0] read_beats,
	input logic beat_valid, beat_is_last,
	input logic [`BEAT_BITS-1:0] beat,
	output logic answer_valid,
	output logic [`BEAT_BITS-1:0] answer,
	input logic answers_crowded
);
	localparam [2:0] IDLE = 0, LOAD = 1, BEGIN = 2, NEXT_CHUNK = 3, COUNT = 4, SETTLE = 5, DRAIN = 6;
	localparam NODES = NODE_BLOCKS * `BLOCK_NODES, BEAT_BYTES = `BEAT_BITS / 8;
	localparam PRIOR_BITS = $clog2(`PRIORS), TO_COUNTS = `ADDRESS_CYCLES + `NODE_READ_CYCLES;
	localparam BEGIN_CYCLES = 4;
	localparam SETTLE_CYCLES = SLICES + `SLICE_CYCLES + `CORRECTION_CYCLES + `NODE_READ_CYCLES + 2;

	logic [2:0] state;
	logic [`BEAT_BITS-1:0] stage;
	logic [63:0] rows, next_chunk, next_stage;
	logic [`STAGE_CHUNKS_BITS-1:0] chunks_left;
	logic [`STAGE_PASSES_BITS-1:0] n_passes;
	logic [5:0] to_wait;
	logic has_passes, has_more_stages, has_more_chunks, has_chunk, has_counted, needs_terms;
	logic side, loading_side, listing_side, is_first_round, is_last_round;
	logic is_reading, is_scoring, is_sending, is_idle, is_waiting;
	logic start_counting, start_filling, start_listing, start_sending;

	// What is read, by section.
	logic [`HEADER_BEATS_BITS-1:0] section_left;
	logic [`HEADER_TARGET_BITS-1:0] load_target;
	logic [`HEADER_POWER_BITS-1:0] loaded_power, power;
	logic [`NODE_BITS-1:0] load_address;
	logic [`BEAT_BITS-1:0] loaded;
	logic loads, begins_round;

	logic bank, is_first_chunk, is_counting, has_node, overwrites;
	logic [`NODE_BITS-1:0] node, wanted_node;
	logic [LANES*`COUNT_BITS-1:0] added, counts;

	logic has_cell, ends_tail, ends_round, late_has_cell, late_ends_tail, late_ends_round;
	logic [`MAX_TAIL-1:0] at_first, at_margin;
	logic [PRIOR_BITS-1:0] prior, late_prior;
	logic [LANES-1:0] ends, late_ends;
	logic is_crowded, is_filling, has_sum, has_total, has_counts, has_sent;
	logic has_finished, has_scored;
	logic [`BEAT_BITS-1:0] sum, total, sent_counts;

	wire unused = ^{stage, scale, is_entropy};

	always_ff @(posedge clock) begin
		{read_start, finished, start_counting, start_filling, start_listing, start_sending} <= 0;
		{has_passes, has_more_stages} <= {stage[`STAGE_PASSES] != 0, stage[`STAGE_NEXT_BEATS] != 0};
		has_more_chunks <= chunks_left != 0;
		rows <= stage[`STAGE_HAS_OWN_ROWS] != 0 ? queries : data;
		is_waiting <= is_scoring || is_sending || (is_filling && has_passes);
		if (to_wait != 0) to_wait <= to_wait - 1;
		if (beat_is_last) is_reading <= 0;
		if (has_scored) is_scoring <= 0;
		if (has_sent) is_sending <= 0;
		case (state)
			IDLE: begin
				{read_address, read_beats, needs_terms} <= {queries, n_query_beats, term_bits != 0};
				is_last_round <= 1;
				if (start && n_query_beats == 0) finished <= 1;
				else if (start) {state, read_start} <= {LOAD, 1'b1};
			end
			LOAD: begin
				next_stage <= read_address + 64'(read_beats) * BEAT_BYTES;
				{to_wait, has_chunk, has_counted} <= {6'(BEGIN_CYCLES), 2'b0};
				if (beat_is_last) {state, start_filling, needs_terms} <= {BEGIN, needs_terms, 1'b0};
			end
			BEGIN: begin
				chunks_left <= stage[`STAGE_CHUNKS];
				next_chunk <= rows + 64'(stage[`STAGE_FIRST_BEAT]) * BEAT_BYTES;
				if (to_wait == 0) state <= NEXT_CHUNK;
			end

			// The chunk that has been loaded is counted, while the next one loads.
			NEXT_CHUNK: begin
				{bank, power, is_first_chunk} <= {!bank, loaded_power, !has_counted};
				{start_counting, has_counted} <= {2{has_chunk}};
				{read_start, is_reading, has_chunk} <= {3{has_more_chunks}};
				{read_address, read_beats} <= {next_chunk, 32'(stage[`STAGE_CHUNK_BEATS])};
				next_chunk <= next_chunk + 64'(stage[`STAGE_CHUNK_BEATS]) * BEAT_BYTES;
				if (has_more_chunks) chunks_left <= chunks_left - 1;
				state <= COUNT;
			end
			COUNT: begin
				to_wait <= 6'(SETTLE_CYCLES);
				if (!is_reading && !start_counting && !is_counting)
					state <= !has_chunk || (has_counted && begins_round) ? SETTLE : NEXT_CHUNK;
			end

			// The sides change once nothing is on its way to or from either.
			SETTLE:
			if (to_wait == 0 && !is_waiting) begin
				{side, listing_side, n_passes} <= {!side, loading_side, stage[`STAGE_PASSES]};
				{is_first_round, is_last_round, has_counted} <= {is_last_round, !has_chunk, 1'b0};
				loading_side <= loading_side ^ !has_chunk;
				{start_listing, is_scoring} <= {2{has_passes}};
				{start_sending, is_sending} <= {2{!has_passes}};
				{read_address, read_beats} <= {next_stage, 32'(stage[`STAGE_NEXT_BEATS])};
				read_start <= !has_chunk && has_more_stages;
				state <= has_chunk ? NEXT_CHUNK : has_more_stages ? LOAD : DRAIN;
			end
			default: if (!is_scoring && !is_sending) {state, finished} <= {IDLE, 1'b1};
		endcase
		is_idle <= !is_scoring;
		answer_valid <= is_sending ? has_counts : is_scoring && has_total;
		answer <= is_sending ? sent_counts : total;
		if (reset) {state, read_start, finished, is_scoring, is_sending} <= {IDLE, 4'b0};
	end

	always_ff @(posedge clock) begin
		{loads, loaded} <= {beat_valid && section_left != 0, beat};
		if (loads) load_address <= load_address + 1;
		if (beat_valid) section_left <= section_left - 1;
		if (beat_valid && section_left == 0) begin
			{section_left, load_address} <= {beat[`HEADER_BEATS], `NODE_BITS'(0)};
			{load_target, loaded_power} <= {beat[`HEADER_TARGET], beat[`HEADER_POWER]};
			begins_round <= beat[`HEADER_BEGINS_ROUND];
		end
		if (loads && load_target == `TO_STAGE) stage <= loaded;
		if (state == IDLE) section_left <= 0;
	end

	counter #(.SLICES(SLICES), .LANES(LANES), .NODES(NODES)) counter (
		.clock, .reset, .loads, .load_target, .load_address, .loaded, .start(start_counting), .bank,
		.is_first_chunk, .power, .n_instructions(stage[`STAGE_INSTRUCTIONS]),
		.is_busy(is_counting), .has_node, .overwrites, .node, .counts(added)
	);
	node_store #(.LANES(LANES), .NODES(NODES)) node_store (
		.clock, .reset, .side, .loads, .load_target, .load_address, .loaded, .has_node, .overwrites,
		.node, .added, .wanted_node, .counts, .start_sending, .answers_crowded,
		.answer_valid(has_counts), .has_sent, .answer(sent_counts)
	);
	lister #(.LANES(LANES)) lister (
		.clock, .reset, .loading_side, .loads, .load_target, .load_address, .loaded,
		.start(start_listing), .is_crowded, .listing_side, .n_passes, .has_cell, .ends_tail,
		.ends_round, .at_first, .at_margin, .prior, .ends, .node(wanted_node)
	);

	for (genvar p = 0; p < `MAX_TAIL; p++) begin : position
		localparam [`MAX_TAIL-1:0] BELOW = (1 << p) - 1;

		logic [LANES*`COUNT_BITS-1:0] earlier, inverted;
		logic is_here, is_first, is_margin, ends_cells_below;

		if (p == 0) begin : first
			assign earlier = counts;
		end else begin : later
			assign earlier = position[p-1].inverted;
		end
		delay #(4, TO_COUNTS + p) pass (
			clock, {has_cell, at_first[p], at_margin[p], (at_margin & BELOW) == BELOW},
			{is_here, is_first, is_margin, ends_cells_below}
		);
		inverter #(LANES) inverter (
			.clock, .reset(is_idle), .has_cell(is_here), .at_first(is_first), .at_margin(is_margin),
			.ends_cells_below, .counts(earlier), .inverted
		);
	end

	delay #(3 + PRIOR_BITS + LANES, TO_COUNTS + `MAX_TAIL) pass_cell (
		clock, {has_cell, ends_tail, ends_round, prior, ends},
		{late_has_cell, late_ends_tail, late_ends_round, late_prior, late_ends}
	);
	finisher #(.LANES(LANES), .TERMS(TERMS)) finisher (
		.clock, .reset, .is_idle, .scale(scale[5:0]), .term_bits(term_bits[3:0]),
		.is_entropy(is_entropy[0]), .loads, .load_target, .load_address, .loaded, .start_filling,
		.is_filling, .has_cell(late_has_cell), .ends_tail(late_ends_tail), .ends_round(late_ends_round),
		.prior(late_prior), .ends(late_ends), .counts(position[`MAX_TAIL-1].inverted), .is_crowded,
		.answers_crowded, .answer_valid(has_sum), .has_finished, .answer(sum)
	);
	round_sums #(NODES) round_sums (
		.clock, .start(start_listing), .is_first_round, .is_last_round, .has_sum, .sum,
		.answer_valid(has_total), .answer(total)
	);
	delay #(1, `ROUND_SUM_CYCLES) pass_finished (clock, has_finished, has_scored);
endmodule
