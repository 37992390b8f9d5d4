/* Commands that allocate, free and move memory. Sizes are in MiB. */
#include <stdio.h>
#include <string.h>

#include "workload.h"

enum { MIB = 1 << 20, PINNED = 1, DEVICE = 1, HOST_NODE = 3, READ_WRITE = 3, COUNT = 256, BYTES = COUNT * sizeof(unsigned) };

static MemoryProperties properties(State *state, unsigned location) {
    return (MemoryProperties){.type = PINNED, .location = location, .device = location == DEVICE ? context(state)->device : 0};
}

static int plain(State *state, Allocation *made) {
    (void)state;
    return driver.cuMemAlloc(&made->address, made->size);
}

/* Rows of 1,000 bytes, which the driver pads to 1,024. */
static int pitched(State *state, Allocation *made) {
    (void)state;
    return driver.cuMemAllocPitch(&made->address, &(size_t){0}, 1000, made->size / 1024, 4);
}

static int managed(State *state, Allocation *made) {
    (void)state;
    return driver.cuMemAllocManaged(&made->address, made->size, 1);
}

static int async(State *state, Allocation *made) { return driver.cuMemAllocAsync(&made->address, made->size, lane(state)->stream); }

static int pooled(State *state, Allocation *made) {
    MemoryProperties where = properties(state, DEVICE);
    Handle pool;
    TRY(driver.cuMemPoolCreate(&pool, &where));
    return driver.cuMemAllocFromPoolAsync(&made->address, made->size, pool, lane(state)->stream);
}

static int create(State *state, Allocation *made, unsigned location) {
    MemoryProperties where = properties(state, location);
    return driver.cuMemCreate(&made->physical, made->size, &where, 0);
}

static int physical(State *state, Allocation *made) { return create(state, made, DEVICE); }

static int host_physical(State *state, Allocation *made) { return create(state, made, HOST_NODE); }

/* The handle is released at once, so the mapping alone keeps the memory. */
static int mapped(State *state, Allocation *made) {
    TRY(physical(state, made));
    TRY(driver.cuMemAddressReserve(&made->address, made->size, 0, 0, 0));
    TRY(driver.cuMemMap(made->address, made->size, 0, made->physical, 0));
    TRY(driver.cuMemSetAccess(made->address, made->size, (unsigned[]){DEVICE, context(state)->device, READ_WRITE}, 1));
    return driver.cuMemRelease(made->physical);
}

static const struct {
    const char *kind;
    int (*allocate)(State *, Allocation *);
} allocators[] = {
    {"plain", plain}, {"pitched", pitched}, {"managed", managed},   {"async", async},
    {"pool", pooled}, {"mapped", mapped},   {"physical", physical}, {"host-physical", host_physical},
};

COMMAND(allocate) {
    if (state->allocation_count == ALLOCATIONS) fail("too many allocations");
    for (size_t i = 0; i < sizeof allocators / sizeof *allocators; i++) {
        if (strcmp(allocators[i].kind, arguments[0])) continue;
        Allocation made = {.kind = allocators[i].kind, .size = (size_t)number(arguments[1]) * MIB};
        TRY(allocators[i].allocate(state, &made));
        state->allocations[state->allocation_count++] = made;
        return 0;
    }
    fail("there is no allocator `%s`", arguments[0]);
}

Allocation *latest(State *state) {
    if (!state->allocation_count) fail("nothing is allocated");
    return &state->allocations[state->allocation_count - 1];
}

COMMAND(release) {
    Allocation *last = latest(state);
    state->allocation_count--;
    if (!strcmp(last->kind, "mapped")) return driver.cuMemUnmap(last->address, last->size);
    if (last->physical) return driver.cuMemRelease(last->physical);
    if (!strcmp(last->kind, "async") || !strcmp(last->kind, "pool")) return driver.cuMemFreeAsync(last->address, lane(state)->stream);
    return driver.cuMemFree(last->address);
}

COMMAND(free_unknown) { return driver.cuMemFree(0x7000dead0000); }

COMMAND(memory_info) {
    size_t available, total;
    TRY(driver.cuMemGetInfo(&available, &total));
    return printf("memory %zu of %zu\n", available / MIB, total / MIB) < 0;
}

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

const Command memory_commands[] = {
    {"allocate", 2, allocate},
    {"free", 0, release},
    {"free-unknown", 0, free_unknown},
    {"memory-info", 0, memory_info},
    {"fill", 0, fill},
    {"copy", 0, copy},
    {"read-back", 0, read_back},
    {"round-trip", 0, round_trip},
    {0},
};
