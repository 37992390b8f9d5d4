# `make test` runs tests/*.cpp natively, on the SDK's fake host. `cugate policy build` makes the policy itself.
# `make test ONLY=turn` runs the tests with that in their names, and `CXXFLAGS=-fsanitize=address` finds bad accesses.
CFLAGS ?= -g -Wall
CXXFLAGS ?= -g -Wall
IN_C = $(filter-out sdk/exports.c,$(wildcard *.c sdk/*.c sdk/testing/*.c))
IN_CXX = $(wildcard *.cpp *.cc tests/*.cpp tests/*.cc sdk/*.cpp)

.PHONY: test
test:
	@test -d sdk/testing || { echo "sdk/testing is missing; delete sdk, and run: cugate policy test ." >&2; exit 1; }
	@mkdir -p target
	@$(CC) $(CFLAGS) -I. -r -o target/in-c.o $(IN_C)
	@$(CXX) -std=c++20 -fno-exceptions $(CXXFLAGS) -I. -o target/tests $(IN_CXX) target/in-c.o
	@target/tests $(ONLY)
