# The FPGA kernels. Run it from the top folder, whose Makefile passes on xclbin and synth.
#   make -f kernels/fpga/Makefile lint | synth | xclbin PLATFORM=... | card
SIZE ?= u50
OUT = build/fpga-$(SIZE)

# For one compute unit, in the order of interface.h. The small sizes are for simulation.
SIZES_u50_fpgaml_score = 20 16 36 16384
SIZES_u50_fpgaml_core = 20 64 512
SIZES_small_fpgaml_score = 2 8 1 256
SIZES_small_fpgaml_core = 7 8 32

KERNELS = fpgaml_score fpgaml_core
RTL = $(sort $(wildcard kernels/fpga/*.sv))
HEADERS = kernels/fpga/timing.svh $(OUT)/interface.svh
VERILATOR = verilator -Wall -Ikernels/fpga -I$(OUT) kernels/fpga/verilator.vlt

# With _score.cfg and _core.cfg, this names the linker's files. Each kernel gets an xclbin of its own.
LINK_CONFIG ?= kernels/fpga/u50
TARGET ?= hw

.PHONY: lint synth xclbin
.SECONDARY:
.DELETE_ON_ERROR:

lint: $(KERNELS:%=$(OUT)/%.v) $(HEADERS)
	for kernel in $(KERNELS); do $(VERILATOR) --lint-only $(OUT)/$$kernel.v || exit; done

$(OUT)/describe: kernels/fpga/describe.c kernels/fpga/interface.h src/count/fixed.h
	@mkdir -p $(@D)
	$(CC) -Wall $(COPT) -Isrc -Ikernels $< -o $@

$(OUT)/interface.svh: $(OUT)/describe
	$< macros >$@

$(OUT)/%.v: $(OUT)/describe kernels/fpga/Makefile
	$< top $* $(SIZES_$(SIZE)_$*) >$@

$(OUT)/%.registers: $(OUT)/describe
	$< registers $* >$@

synth: $(KERNELS:%=$(OUT)/%.json)
	@python3 -B kernels/fpga/resources.py $(LINK_CONFIG)_*.cfg $^

$(OUT)/%.json: $(OUT)/%.v $(RTL) $(HEADERS) kernels/fpga/synth.ys
	yosys -qq -l $(OUT)/$*.log -p 'read_verilog -sv -defer -Ikernels/fpga -I$(OUT) $< $(RTL)' \
		-p 'hierarchy -top $*; script kernels/fpga/synth.ys; write_json $@'

xclbin: $(KERNELS:%=$(OUT)/%.xclbin)

$(OUT)/%.xo: $(OUT)/%.v $(OUT)/%.registers $(RTL) $(HEADERS) kernels/fpga/package.tcl
	$(if $(PLATFORM),,$(error name the card's platform, as in PLATFORM=xilinx_u50_gen3x16_xdma_5_202210_1))
	vivado -mode batch -nojournal -log $(OUT)/$*.vivado.log -source kernels/fpga/package.tcl \
		-tclargs $(OUT) $* $< $(RTL) $(HEADERS)

$(OUT)/fpgaml_%.xclbin: $(OUT)/fpgaml_%.xo $(LINK_CONFIG)_%.cfg
	v++ --link --target $(TARGET) --platform $(PLATFORM) --config $(filter %.cfg,$^) \
		--temp_dir $(OUT)/link-$* --log_dir $(OUT)/link-$* --report_dir $(OUT)/link-$* \
		--output $@ $<

include test/card/card.mk
