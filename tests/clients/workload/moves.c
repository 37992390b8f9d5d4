/* Commands that fill and copy the latest allocation. */
#include <stdio.h>

#include "workload.h"

enum { COUNT = 256, BYTES = COUNT * sizeof(unsigned) };

COMMAND(fill) { return driver.cuMemsetD32Async(latest(state)->address, 7, COUNT, lane(state)->stream); }

COMMAND(copy) { return driver.cuMemcpyDtoDAsync(latest(state)->address + BYTES, latest(state)->address, BYTES, lane(state)->stream); }

/* A synchronous copy of the block that `copy` writes. Prints the sum of its elements. */
COMMAND(read_back) {
    unsigned values[COUNT], sum = 0;
    TRY(driver.cuMemcpyDtoH(values, latest(state)->address + BYTES, BYTES));
    for (unsigned i = 0; i < COUNT; i++) sum += values[i];
    return printf("sum %u\n", sum) < 0;
}

/* Four copies and a memset through the latest allocation, with the result checked. */
COMMAND(round_trip) {
    Address base = latest(state)->address;
    unsigned values[COUNT];
    for (unsigned i = 0; i < COUNT; i++) values[i] = i;
    TRY(driver.cuStreamSynchronize(lane(state)->stream));
    TRY(driver.cuMemcpyHtoD(base, values, BYTES));
    TRY(driver.cuStreamSynchronize(NULL));
    TRY(copy(state, NULL));
    TRY(fill(state, NULL));
    TRY(driver.cuMemcpyAsync(base + BYTES, base, BYTES / 2, lane(state)->stream));
    TRY(driver.cuStreamSynchronize(lane(state)->stream));
    TRY(driver.cuMemcpyDtoH(values, base + BYTES, BYTES));
    for (unsigned i = 0; i < COUNT; i++)
        if (values[i] != (i < COUNT / 2 ? 7 : i)) fail("element %u came back as %u", i, values[i]);
    return 0;
}

const Command move_commands[] = {
    {"fill", 0, fill}, {"copy", 0, copy}, {"read-back", 0, read_back}, {"round-trip", 0, round_trip}, {0},
};
