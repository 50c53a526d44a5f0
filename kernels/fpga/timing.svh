// The cycles that each pipeline takes, and the orders that pass down a group of lanes.
`ifndef TIMING_SVH
`define TIMING_SVH

`define MULTIPLY_CYCLES 4
`define STEP_CYCLES (`MULTIPLY_CYCLES + 1)
`define REDUCE_CYCLES (4 + `MULTIPLY_CYCLES)
`define LOG_CYCLES ((`LOG_SERIES_DEGREE - 2) * `STEP_CYCLES + 2 * `MULTIPLY_CYCLES + 3)
`define INVERSE_CYCLES (3 * `STEP_CYCLES + 2 * `MULTIPLY_CYCLES + 1)
`define STIRLING_CYCLES (`MULTIPLY_CYCLES + 6 * `STEP_CYCLES)
`define TERM_CYCLES (2 + `REDUCE_CYCLES + `INVERSE_CYCLES + `STIRLING_CYCLES + 2)
`define CELL_CYCLES (1 + $clog2(`TAPS))
`define COUNTER_CYCLES 3
`define OR_TREE_CYCLES 2
`define COMPARE_CYCLES 4

`define LANE_BITS 7
`define ORDER_BITS 3
`define ORDER_NONE 3'd0
`define ORDER_COUNT 3'd1 // all lanes add the weight to the row's cell
`define ORDER_CLEAR 3'd2 // all lanes zero a cell
`define ORDER_READ 3'd4  // one lane gives a cell's count
`define ORDER_TAKE 3'd6  // and zeroes it

`endif
