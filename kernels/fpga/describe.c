/*
 * Prints what follows from interface.h and count/fixed.h:
 *
 *   describe macros                 for the RTL
 *   describe top KERNEL SIZE...     its top module, in plain Verilog as Vivado's packager wants
 *   describe registers KERNEL       for package.tcl
 *   describe manual                 the register map of docs/fpga.md
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "count/fixed.h"

#include "fpga/interface.h"

typedef struct Port
{
	const char *name;
	bool is_output;
	int bits;
} Port;

#define CONTROL(name, is_output, bits)                                                             \
	{                                                                                              \
		"s_axi_control_" #name, is_output, bits                                                    \
	}
#define MEMORY(name, is_output, bits)                                                              \
	{                                                                                              \
		"m_axi_gmem_" #name, is_output, bits                                                       \
	}

/* Vitis knows the interfaces by these names. */
static const Port ports[] = {{"ap_clk", 0, 1},
							 {"ap_rst_n", 0, 1},
							 {"interrupt", 1, 1},
							 CONTROL(awvalid, 0, 1),
							 CONTROL(awready, 1, 1),
							 CONTROL(awaddr, 0, 12),
							 CONTROL(wvalid, 0, 1),
							 CONTROL(wready, 1, 1),
							 CONTROL(wdata, 0, 32),
							 CONTROL(wstrb, 0, 4),
							 CONTROL(bvalid, 1, 1),
							 CONTROL(bready, 0, 1),
							 CONTROL(bresp, 1, 2),
							 CONTROL(arvalid, 0, 1),
							 CONTROL(arready, 1, 1),
							 CONTROL(araddr, 0, 12),
							 CONTROL(rvalid, 1, 1),
							 CONTROL(rready, 0, 1),
							 CONTROL(rdata, 1, 32),
							 CONTROL(rresp, 1, 2),
							 MEMORY(awvalid, 1, 1),
							 MEMORY(awready, 0, 1),
							 MEMORY(awaddr, 1, 64),
							 MEMORY(awlen, 1, 8),
							 MEMORY(awsize, 1, 3),
							 MEMORY(awburst, 1, 2),
							 MEMORY(wvalid, 1, 1),
							 MEMORY(wready, 0, 1),
							 MEMORY(wlast, 1, 1),
							 MEMORY(wdata, 1, FPGA_BEAT_BITS),
							 MEMORY(bvalid, 0, 1),
							 MEMORY(bready, 1, 1),
							 MEMORY(wstrb, 1, FPGA_BEAT_BITS / 8),
							 MEMORY(bresp, 0, 2),
							 MEMORY(arvalid, 1, 1),
							 MEMORY(arready, 0, 1),
							 MEMORY(araddr, 1, 64),
							 MEMORY(arlen, 1, 8),
							 MEMORY(arsize, 1, 3),
							 MEMORY(arburst, 1, 2),
							 MEMORY(rvalid, 0, 1),
							 MEMORY(rready, 1, 1),
							 MEMORY(rlast, 0, 1),
							 MEMORY(rresp, 0, 2),
							 MEMORY(rdata, 0, FPGA_BEAT_BITS),
							 {NULL}};

/* Between the shell and the kernel's own logic. */
static const Port links[] = {{"reset", 0, 1},
							 {"start", 0, 1},
							 {"finished", 1, 1},
							 {"read_start", 1, 1},
							 {"read_address", 1, 64},
							 {"read_beats", 1, 32},
							 {"beat_valid", 0, 1},
							 {"beat_is_last", 0, 1},
							 {"beat", 0, FPGA_BEAT_BITS},
							 {"answer_valid", 1, 1},
							 {"answer", 1, FPGA_BEAT_BITS},
							 {"answers_crowded", 0, 1},
							 {NULL}};

#define FOR_EACH_MEMBER(member, list) for (__auto_type member = &(list)[0]; member->name; member++)

static void
print_macros(void)
{
#define PRINT_CONSTANT(name, value) printf("`define %s %d\n", #name, value);
#define PRINT_FIELD(name, low, bits)                                                               \
	printf("`define %s %d +: %d\n`define %s_BITS %d\n", #name, low, bits, #name, bits);

	puts("`ifndef INTERFACE_SVH\n`define INTERFACE_SVH");
	FPGA_CONSTANTS(PRINT_CONSTANT)
	FPGA_FIELDS(PRINT_FIELD)
	printf("`define LOG_BITS %d\n`define LOG_SERIES_DEGREE %d\n", LOG_BITS, LOG_SERIES_DEGREE);
	printf("`define HALF_LOG_2PI 64'h%" PRIx64 "\n", HALF_LOG_2PI_Q64);

	/* Tables of 64 entries of 64 bits, the first lowest. */
	const char *names[] = {"RECIPROCALS", "RECIPROCAL_LOGS", "EXPONENT_LOGS"};

	for (int table = 0; table < 3; table++)
	{
		printf("`define %s 4096'h", names[table]);
		for (uint64_t i = 64; i-- > 0;)
			printf("%016" PRIx64, table == 0   ? reciprocals[i]
								  : table == 1 ? reciprocal_logs[i]
											   : multiply_high(i << LOG_BITS, LOG_2_Q64));
		puts("");
	}
	puts("`endif");
}

static void
print_connections(const Port *list)
{
	FOR_EACH_MEMBER(port, list)
		printf(",\n\t\t.%s(%s)", port->name, port->name);
}

static void
print_wire(const char *before, const Port *port, const char *after)
{
	printf(port->bits > 1 ? "\t%swire [%d:0] " : "\t%swire ", before, port->bits - 1);
	printf("%s%s\n", port->name, after);
}

static void
print_top(const KernelInterface *kernel, char **sizes)
{
	uint64_t packed_sizes = 0;
	int bits = 0;

	FOR_EACH_MEMBER(size, kernel->sizes)
	{
		long value = *sizes ? strtol(*sizes++, NULL, 10) : 0;

		if (!size_is_valid(size, value))
		{
			fprintf(stderr, "%s must be %sfrom %d to %d\n", size->name,
					size->is_power_of_2 ? "a power of 2 " : "", size->least, size->most);
			exit(EXIT_FAILURE);
		}
		packed_sizes |= (uint64_t) value << (size - kernel->sizes) * FPGA_SIZE_BITS;
	}
	FOR_EACH_MEMBER(argument, kernel->arguments)
		bits += argument->bytes * 8;
	printf("module %s (\n", kernel->name);
	FOR_EACH_MEMBER(port, ports)
		print_wire(port->is_output ? "output " : "input ", port, port[1].name ? "," : "\n);");
	FOR_EACH_MEMBER(link, links)
		print_wire("", link, ";");
	print_wire("", &(Port){"arguments", 0, bits}, ";\n");
	printf("\tshell #(.KERNEL(%d), .SIZES(64'h%" PRIx64 "), .ARGUMENT_BITS(%d)) shell (\n"
		   "\t\t.arguments(arguments)",
		   (int) (kernel - kernel_interfaces), packed_sizes, bits);
	FOR_EACH_MEMBER(argument, kernel->arguments)
		if (strcmp(argument->name, "answers") == 0)
			printf(",\n\t\t.answers(arguments[%d +: 64])",
				   (argument_offset(kernel, argument) - FPGA_FIRST_ARGUMENT) * 8);
	print_connections(ports);
	print_connections(links);
	printf("\n\t);\n\n\t%s_kernel #(", strchr(kernel->name, '_') + 1);
	FOR_EACH_MEMBER(size, kernel->sizes)
		printf(".%s(%d)%s", size->name,
			   (uint16_t) (packed_sizes >> (size - kernel->sizes) * FPGA_SIZE_BITS),
			   size[1].name ? ", " : ") kernel (\n\t\t.clock(ap_clk)");
	FOR_EACH_MEMBER(argument, kernel->arguments)
		if (strcmp(argument->name, "answers") != 0)
			printf(",\n\t\t.%s(arguments[%d +: %d])", argument->name,
				   (argument_offset(kernel, argument) - FPGA_FIRST_ARGUMENT) * 8,
				   argument->bytes * 8);
	print_connections(links);
	puts("\n\t);\nendmodule");
}

static void
print_manual(void)
{
	puts("| Kernel | Offset | Argument | Meaning |\n| --- | --- | --- | --- |");
	for (const KernelInterface *kernel = kernel_interfaces;
		 kernel < kernel_interfaces + N_FPGA_KERNELS; kernel++)
		FOR_EACH_MEMBER(argument, kernel->arguments)
			printf("| %s | 0x%02X | `%s` | %s |\n",
				   argument == kernel->arguments ? kernel->name : "",
				   argument_offset(kernel, argument), argument->name, argument->meaning);
}

int
main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	const KernelInterface *kernel = NULL;

	for (int k = 0; k < N_FPGA_KERNELS && argc > 2; k++)
		if (strcmp(argv[2], kernel_interfaces[k].name) == 0)
			kernel = &kernel_interfaces[k];
	if (strcmp(what, "macros") == 0)
		print_macros();
	else if (strcmp(what, "manual") == 0)
		print_manual();
	else if (strcmp(what, "top") == 0 && kernel)
		print_top(kernel, argv + 3);
	else if (strcmp(what, "registers") == 0 && kernel)
		FOR_EACH_MEMBER(argument, kernel->arguments)
			printf("%s 0x%03X %d\n", argument->name, argument_offset(kernel, argument),
				   argument->bytes * 8);
	else
	{
		fputs("usage: describe macros | top KERNEL SIZE... | registers KERNEL | manual\n", stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
