# Builds the engine and its tests without a server: make -f test/engine/Makefile FLAVOUR=address
FLAVOUR ?= plain
OUT = build/engine-$(FLAVOUR)

FLAGS_plain = -O2
FLAGS_address = -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_thread = -O1 -fsanitize=thread
FLAGS_arm = -O2 -static
CFLAGS = $(FLAGS_$(FLAVOUR)) -g -std=c11 -D_GNU_SOURCE -pthread -ffp-contract=off -Isrc -MMD -MP \
	-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers $(COPT)

SOURCES = $(filter-out src/pg/%,$(wildcard src/*/*.c)) $(wildcard test/engine/*.c)
OBJECTS = $(SOURCES:%.c=$(OUT)/%.o)

$(OUT)/tests: $(OBJECTS)
	$(CC) $(CFLAGS) $^ -lm -o $@

$(OUT)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c $< -o $@

-include $(OBJECTS:.o=.d)
