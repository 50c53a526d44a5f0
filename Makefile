EXTENSION = fpgaml
MODULE_big = fpgaml
EXTVERSION = 0.1.0
DATA = sql/fpgaml--$(EXTVERSION).sql
include sources.mk
OBJS = $(ENGINE_SOURCES:.c=.o) $(patsubst %.c,%.o,$(sort $(wildcard src/pg/*.c)))
WORKER_OBJS = $(WORKER_SOURCES:.c=.o)
REGRESS = $(basename $(notdir $(sort $(wildcard expected/*.out))))
REGRESS_OPTS = --load-extension=fpgaml --encoding=UTF8
EXTRA_CLEAN = $(wildcard src/*/*.[od]) fpgaml_worker build

PG_CPPFLAGS = -Isrc -Ikernels -idirafter src/pg/fallback
SHLIB_LINK = -pthread -lm

# Threaded code is of no use to the server's JIT, and this way no clang is needed.
override with_llvm = no

# It links to none of the server's libraries.
override rpath =

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server may come from another toolchain than this machine's, as those of conda-forge do.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = gcc
endif
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))

# No -march: vector instructions are picked at run time. No contraction into fused multiply-adds:
# estimates steer the search, and must round alike on every CPU.
OPTIMIZE ?= -O3
override CFLAGS += -std=gnu11 $(OPTIMIZE) -pthread -fvisibility=hidden -ffp-contract=off -MMD -MP \
	-Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wno-declaration-after-statement

# Hardening only: the server's library path would put its own libraries before a driver's.
LDFLAGS_WORKER = -Wl,-z,relro,-z,now

all: fpgaml_worker

fpgaml_worker: $(WORKER_OBJS) $(ENGINE_SOURCES:.c=.o)
	$(CC) $(CFLAGS) $(LDFLAGS_WORKER) $^ -ldl -lm -o $@

src/worker/opencl.o: $(KERNEL_SOURCES)

install: install-worker
uninstall: uninstall-worker
.PHONY: install-worker uninstall-worker dist

install-worker: fpgaml_worker installdirs
	$(INSTALL_PROGRAM) $< '$(DESTDIR)$(pkglibdir)'

uninstall-worker:
	rm -f '$(DESTDIR)$(pkglibdir)/fpgaml_worker'

# The FPGA kernels need neither a server nor the extension.
.PHONY: xclbin synth
xclbin synth:
	@$(MAKE) --no-print-directory -f kernels/fpga/Makefile $@

# The last commit, as PGXN takes it.
dist:
	mkdir -p build
	git archive --prefix=fpgaml-$(EXTVERSION)/ -o build/fpgaml-$(EXTVERSION).zip HEAD

-include $(wildcard src/*/*.d)
