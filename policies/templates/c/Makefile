# `make test` runs tests/*.c natively, on the SDK's fake host. `cugate policy build` makes the policy itself.
# `make test ONLY=turn` runs the tests with that in their names, and `CFLAGS=-fsanitize=address` finds bad accesses.
CFLAGS ?= -g -Wall
SDK = $(filter-out sdk/exports.c,$(wildcard sdk/*.c sdk/testing/*.c))

.PHONY: test
test:
	@test -d sdk/testing || { echo "sdk/testing is missing; delete sdk, and run: cugate policy test ." >&2; exit 1; }
	@mkdir -p target
	@$(CC) $(CFLAGS) -I. -o target/tests $(wildcard *.c tests/*.c) $(SDK) -lm
	@target/tests $(ONLY)
