// CORE-PHIDM, after section 3 of Kopczynski and Grzes. A run deals some rows out to the subCOREs,
// and streams common blocks past them. The common block has two banks, of which one is loaded while
// the other is compared. No state is kept from one run to the next.
//
// A pair of rows takes 2 * n_words - 1 cycles: only the last word settles whether they differ in
// one attribute alone, and the earlier ones then pass again to tell which.
`include "interface.svh"
`include "timing.svh"

module core_kernel #(
	parameter SUBCORES = 2,
	parameter COMMON_ROWS = 2,
	parameter DEPTH = 4
) (
	input logic clock, reset, start,
	output logic finished,
	input logic [63:0] data,
	input logic [31:0] n_blocks, n_words, held_beat, n_held_beats, common_beat, common_row,

	output logic read_start,
	output logic [63:0] read_address,
	output logic [31:0] read_beats,
	input logic beat_valid, beat_is_last,
	input logic [`BEAT_BITS-1:0] beat,
	output logic answer_valid,
	output logic [`BEAT_BITS-1:0] answer,
	input logic answers_crowded
);
	localparam [2:0] IDLE = 0, LOAD_HELD = 1, AWAIT_BANK = 2, LOAD_COMMON = 3, SETTLE = 4, ANSWER = 5;
	localparam ADDRESS_BITS = $clog2(DEPTH), WORD_BITS = ADDRESS_BITS - 1;
	localparam BEAT_BYTES = `BEAT_BITS / 8, VALUE_BITS = `OBJECT_VALUES_BITS;
	localparam TO_FOUND = 2 + `COMPARE_CYCLES + 2 * `OR_TREE_CYCLES;

	// Loading.
	logic [2:0] state;
	logic [31:0] blocks_left;
	logic [63:0] next_block;
	logic [WORD_BITS-1:0] last_word, loading_word;
	logic [6:0] loading_row;
	logic [ADDRESS_BITS-1:0] loading_base, last_base, write_address;
	logic [SUBCORES-1:0] write_held;
	logic [COMMON_ROWS-1:0] write_common;
	logic [`BEAT_BITS-1:0] written;
	logic [4:0] to_settle;
	logic loading_bank;
	logic [1:0] is_full;

	// Comparing.
	logic bank, repeats, is_first, tallies, late_tells;
	logic [WORD_BITS-1:0] word, late_word;
	logic [ADDRESS_BITS-1:0] base, held_address, common_address;
	logic [31:0] block_row, late_block_row;
	logic [COMMON_ROWS*VALUE_BITS-1:0] common_values;
	logic [COMMON_ROWS*`SLOTS-1:0] common_known;
	logic [SUBCORES*`SLOTS-1:0] subcores;
	logic [`SLOTS-1:0] found, core[DEPTH/2];

	wire ends_row = beat_valid && loading_word == last_word;
	wire compares = is_full[bank];
	wire ends_pair = repeats ? word + 1'b1 == last_word : last_word == 0;
	wire [WORD_BITS-1:0] core_word = state == LOAD_HELD || state == ANSWER ? loading_word : late_word;

	// The writer's queue holds all of a run's answers.
	wire unused = answers_crowded;

	always_ff @(posedge clock) begin
		{read_start, finished} <= 0;
		last_word <= WORD_BITS'(n_words - 1);
		if (beat_valid) loading_word <= ends_row ? 0 : loading_word + 1;
		if (ends_row) loading_row <= loading_row + 1;

		if (compares) begin
			word <= ends_pair || word == last_word ? 0 : word + 1;
			repeats <= !ends_pair && (repeats || word == last_word);
			if (ends_pair) base <= base == last_base ? 0 : base + n_words[ADDRESS_BITS-1:0];
			if (ends_pair && base == last_base) begin
				is_full[bank] <= 0;
				{bank, block_row} <= {!bank, block_row + 32'(COMMON_ROWS)};
			end
		end

		case (state)
			IDLE: begin
				{loading_word, loading_row, loading_base, loading_bank} <= 0;
				{word, base, bank, repeats} <= 0;
				{blocks_left, block_row, read_beats} <= {n_blocks, common_row, n_held_beats};
				read_address <= data + 64'(held_beat) * BEAT_BYTES;
				next_block <= data + 64'(common_beat) * BEAT_BYTES;
				if (start && n_blocks == 0) finished <= 1;
				else if (start) {state, read_start} <= {LOAD_HELD, 1'b1};
			end
			LOAD_HELD: begin
				if (ends_row && loading_row == 7'(SUBCORES - 1)) begin
					{loading_row, last_base} <= {7'b0, loading_base};
					loading_base <= loading_base + n_words[ADDRESS_BITS-1:0];
				end
				if (beat_is_last) state <= AWAIT_BANK;
			end
			AWAIT_BANK:
				if (!is_full[loading_bank]) begin
					{state, read_start, read_address} <= {LOAD_COMMON, 1'b1, next_block};
					{read_beats, loading_row} <= {n_words * 32'(COMMON_ROWS), 7'b0};
					next_block <= next_block + 64'(n_words) * (COMMON_ROWS * BEAT_BYTES);
					blocks_left <= blocks_left - 1;
				end
			LOAD_COMMON: begin
				to_settle <= 5'(TO_FOUND + 2);
				if (beat_is_last) begin
					is_full[loading_bank] <= 1;
					{state, loading_bank} <= {blocks_left == 0 ? SETTLE : AWAIT_BANK, !loading_bank};
				end
			end
			SETTLE:
				if (to_settle == 0) state <= ANSWER;
				else if (is_full == 0) to_settle <= to_settle - 1;
			default: begin
				loading_word <= loading_word + 1;
				if (loading_word == last_word) {state, finished} <= {IDLE, 1'b1};
			end
		endcase
		if (reset) {state, read_start, finished} <= {IDLE, 2'b0};
		if (reset) is_full <= 0;
	end

	always_ff @(posedge clock) begin
		for (int s = 0; s < SUBCORES; s++)
			write_held[s] <= state == LOAD_HELD && beat_valid && loading_row == 7'(s);
		for (int c = 0; c < COMMON_ROWS; c++)
			write_common[c] <= state == LOAD_COMMON && beat_valid && loading_row == 7'(c);
		write_address <= state == LOAD_HELD ? loading_base + ADDRESS_BITS'(loading_word)
			: {loading_bank, loading_word};
		written <= beat;
		{held_address, common_address} <= {base + ADDRESS_BITS'(word), bank, word};

		if (state == LOAD_HELD || late_tells)
			core[core_word] <= state == LOAD_HELD ? 0 : core[core_word] | found;
		answer_valid <= state == ANSWER && !reset;
		answer <= 0;
		answer[`CORE_SLOTS] <= core[core_word];
	end

	delay #(34, 3) pass_marks (
		clock, {block_row, !repeats && word == 0, !repeats}, {late_block_row, is_first, tallies}
	);
	delay #(WORD_BITS + 1, 1 + TO_FOUND) pass_word (
		clock, {word, compares && (repeats || word == last_word)}, {late_word, late_tells}
	);

	for (genvar c = 0; c < COMMON_ROWS; c++) begin : common
		logic [VALUE_BITS-1:0] values;
		logic [`SLOTS-1:0] known;

		block_ram #(.BITS(VALUE_BITS + `SLOTS), .DEPTH(DEPTH)) banks (
			.clock, .write(write_common[c]), .write_address,
			.written({written[`OBJECT_VALUES], written[`OBJECT_KNOWN]}),
			.read_address(common_address), .read({values, known})
		);
		always_ff @(posedge clock) begin
			common_values[c*VALUE_BITS+:VALUE_BITS] <= values;
			common_known[c*`SLOTS+:`SLOTS] <= known;
		end
	end

	for (genvar s = 0; s < SUBCORES; s++) begin : held
		subcore #(.COMMON_ROWS(COMMON_ROWS), .DEPTH(DEPTH)) subcore (
			.clock, .write(write_held[s]), .write_address, .written, .read_address(held_address),
			.common_values, .common_known, .common_row(late_block_row), .is_first, .tallies,
			.found(subcores[s*`SLOTS+:`SLOTS])
		);
	end

	or_tree #(.INPUTS(SUBCORES)) or_tree (.clock, .sets(subcores), .merged(found));
endmodule
