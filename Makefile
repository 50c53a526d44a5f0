EXTENSION = fpgaml
MODULE_big = fpgaml
DATA = sql/fpgaml--0.1.0.sql
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*/*.c)))
REGRESS = $(basename $(notdir $(sort $(wildcard expected/*.out))))
REGRESS_OPTS = --load-extension=fpgaml --encoding=UTF8
EXTRA_CLEAN = $(OBJS:.o=.d) build

PG_CPPFLAGS = -Isrc
SHLIB_LINK = -pthread -lm

# Threaded code is of no use to the server's JIT, and this way no clang is needed.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# No -march: vector instructions are picked at run time. No contraction into fused multiply-adds:
# estimates steer the search, and must round alike on every CPU.
override CFLAGS += -std=gnu11 -O3 -pthread -fvisibility=hidden -ffp-contract=off -MMD -MP \
	-Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Wno-declaration-after-statement

-include $(OBJS:.o=.d)
