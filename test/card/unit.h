/* A compute unit: the kernel's RTL in Verilator, driven as XRT's scheduler drives it. */
#pragma once

#include <unistd.h>

#include "verilated.h"

#include "axi_memory.h"

class ComputeUnit
{
  public:
	virtual ~ComputeUnit() = default;

	/* Takes the values of the registers from offset 0 on. */
	virtual void run(const std::vector<uint32_t> &registers) = 0;
};

template <class Rtl> class VerilatedUnit : public ComputeUnit
{
  public:
	/* Registers and RAMs begin as noise, as another connection's run might leave them. */
	VerilatedUnit(Memory &memory, unsigned bank)
		: rtl(with_noise(context, bank)), slave(rtl, memory, bank)
	{
		rtl.ap_rst_n = rtl.s_axi_control_awvalid = rtl.s_axi_control_wvalid = 0;
		rtl.s_axi_control_arvalid = rtl.s_axi_control_bready = rtl.s_axi_control_rready = 0;
		slave.drive();
		for (int i = 0; i < RESET_CYCLES; i++)
			for (int level : {0, 1})
				set_clock(level);
		rtl.ap_rst_n = 1;
		tick();
		write(GLOBAL_ENABLE, 1);
		write(ENABLE, 1);
	}

	/* Verilator takes the thread's context, or else the newest, which may be gone by now. */
	~VerilatedUnit() override
	{
		Verilated::threadContextp(&context);
	}

	/* Runs take turns at waiting for the interrupt and at polling. */
	void run(const std::vector<uint32_t> &registers) override
	{
		Verilated::threadContextp(&context);
		slave.begin_run();
		insist(read(CONTROL) == IDLE && !is_interrupting(), "a kernel is idle between runs");
		for (size_t r = FPGA_FIRST_ARGUMENT / 4; r < registers.size(); r++)
		{
			write(4 * r, registers[r]);
			insist(read(4 * r) == registers[r], "an argument reads back");
		}
		write(CONTROL, START);
		polls = !polls;
		while (polls ? !(read(CONTROL) & DONE) : !is_interrupting())
			if (slave.is_stuck())
				pause();
			else
				tick();
		slave.end_run();
		insist(polls || read(CONTROL) & DONE, "the interrupt comes with ap_done");
		insist(read(STATUS) == 1 && is_interrupting(), "ap_done raises the interrupt");
		write(STATUS, 1);
	}

  private:
	static constexpr uint32_t CONTROL = 0, GLOBAL_ENABLE = 4, ENABLE = 8, STATUS = 12;
	static constexpr uint32_t START = 1, DONE = 2, IDLE = 4;
	static constexpr int RESET_CYCLES = 16, PATIENCE = 16;

	static VerilatedContext *with_noise(VerilatedContext &context, unsigned seed)
	{
		Verilated::threadContextp(&context);
		context.randReset(2);
		context.randSeed((int) seed + 1);
		return &context;
	}

	/* Verilator renames what some compilers reserve. */
	bool is_interrupting() const
	{
		return rtl.__SYM__interrupt;
	}

	void set_clock(int level)
	{
		rtl.ap_clk = level;
		rtl.eval();
	}

	/* No output of the kernel follows its inputs within a cycle, so any time does to read. */
	void tick()
	{
		set_clock(0);
		slave.sample();
		set_clock(1);
		slave.drive();
	}

	/* Raises our side of an AXI-Lite channel until the kernel's is high at an edge. */
	void shake(CData &ours, const CData &theirs)
	{
		ours = 1;
		for (int waited = 0; !theirs; waited++, tick())
			insist(waited < PATIENCE, "the registers answer");
		tick();
		ours = 0;
	}

	void write(uint32_t offset, uint32_t value)
	{
		rtl.s_axi_control_awaddr = offset;
		rtl.s_axi_control_wdata = value;
		rtl.s_axi_control_wstrb = 0xf;
		rtl.s_axi_control_wvalid = 1;
		shake(rtl.s_axi_control_awvalid, rtl.s_axi_control_awready);
		insist(!rtl.s_axi_control_bvalid, "a write is answered only after its data");
		shake(rtl.s_axi_control_wvalid, rtl.s_axi_control_wready);
		tick();
		shake(rtl.s_axi_control_bready, rtl.s_axi_control_bvalid);
		insist(rtl.s_axi_control_bresp == 0, "a write is OKAY");
	}

	uint32_t read(uint32_t offset)
	{
		rtl.s_axi_control_araddr = offset;
		shake(rtl.s_axi_control_arvalid, rtl.s_axi_control_arready);
		tick();

		uint32_t value = rtl.s_axi_control_rdata;

		insist(rtl.s_axi_control_rvalid && rtl.s_axi_control_rresp == 0, "a read waits, OKAY");
		shake(rtl.s_axi_control_rready, rtl.s_axi_control_rvalid);
		return value;
	}

	VerilatedContext context;
	Rtl rtl;
	AxiMemory<Rtl> slave;
	bool polls = false;
};
