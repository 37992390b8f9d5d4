/* Commands that allocate and free memory. Sizes are in MiB. */
#include <string.h>

#include "workload.h"

enum { PINNED = 1, MANAGED = 2, DEVICE = 1, HOST_NODE = 3, DOMAIN = 6, READ_WRITE = 3, LAYERED = 1 };
/* An array's format and its number of channels, as one word. */
#define FOUR_FLOATS (0x20 | 4ul << 32)

static MemoryProperties properties(State *state, unsigned location) {
    return (MemoryProperties){.type = PINNED, .location = location, .device = location == HOST_NODE ? 0 : context(state)->device};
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

static int from_new_pool(State *state, Allocation *made, MemoryProperties where) {
    Handle pool;
    TRY(driver.cuMemPoolCreate(&pool, &where));
    return driver.cuMemAllocFromPoolAsync(&made->address, made->size, pool, lane(state)->stream);
}

static int pooled(State *state, Allocation *made) { return from_new_pool(state, made, properties(state, DEVICE)); }

static int host_pooled(State *state, Allocation *made) { return from_new_pool(state, made, properties(state, HOST_NODE)); }

/* The first domain of the GPU. */
static int domain_pooled(State *state, Allocation *made) { return from_new_pool(state, made, properties(state, DOMAIN)); }

static int managed_pooled(State *state, Allocation *made) {
    Handle pool;
    TRY(LATE(cuMemGetDefaultMemPool, 13000, Handle *, unsigned *, unsigned)(&pool, (unsigned[]){DEVICE, context(state)->device}, MANAGED));
    return driver.cuMemAllocFromPoolAsync(&made->address, made->size, pool, lane(state)->stream);
}

/* Each row is one MiB. */
static int array(State *state, Allocation *made) {
    (void)state;
    size_t shape[] = {MIB / 16, made->size / MIB, FOUR_FLOATS};
    return LATE(cuArrayCreate_v2, 3020, Address *, size_t *)(&made->address, shape);
}

/* Each layer of this and the next is one MiB. */
static int layered(State *state, Allocation *made) {
    (void)state;
    size_t shape[] = {256, 256, made->size / MIB, FOUR_FLOATS, LAYERED};
    return LATE(cuArray3DCreate_v2, 3020, Address *, size_t *)(&made->address, shape);
}

/* The second level adds a quarter, so the first has four fifths of the size. */
static int mipmapped(State *state, Allocation *made) {
    (void)state;
    size_t shape[] = {256, 256, made->size / MIB * 4 / 5, FOUR_FLOATS, LAYERED};
    return LATE(cuMipmappedArrayCreate, 5000, Address *, size_t *, unsigned)(&made->address, shape, 2);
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

static int free_now(State *state, Allocation *made) {
    (void)state;
    return driver.cuMemFree(made->address);
}

static int free_in_order(State *state, Allocation *made) { return driver.cuMemFreeAsync(made->address, lane(state)->stream); }

static int free_physical(State *state, Allocation *made) {
    (void)state;
    return driver.cuMemRelease(made->physical);
}

static int unmap(State *state, Allocation *made) {
    (void)state;
    return driver.cuMemUnmap(made->address, made->size);
}

static int free_array(State *state, Allocation *made) {
    (void)state;
    return LATE(cuArrayDestroy, 2000, Address)(made->address);
}

static int free_mipmapped(State *state, Allocation *made) {
    (void)state;
    return LATE(cuMipmappedArrayDestroy, 5000, Address)(made->address);
}

static const struct {
    const char *kind;
    int (*allocate)(State *, Allocation *), (*free)(State *, Allocation *);
} allocators[] = {
    {"plain", plain, free_now},
    {"pitched", pitched, free_now},
    {"managed", managed, free_now},
    {"async", async, free_in_order},
    {"pool", pooled, free_in_order},
    {"host-pool", host_pooled, free_in_order},
    {"domain-pool", domain_pooled, free_in_order},
    {"managed-pool", managed_pooled, free_in_order},
    {"mapped", mapped, unmap},
    {"physical", physical, free_physical},
    {"host-physical", host_physical, free_physical},
    {"array", array, free_array},
    {"layered", layered, free_array},
    {"mipmapped", mipmapped, free_mipmapped},
};

COMMAND(allocate) {
    if (state->allocation_count == ALLOCATIONS) fail("too many allocations");
    for (size_t i = 0; i < sizeof allocators / sizeof *allocators; i++) {
        if (strcmp(allocators[i].kind, arguments[0])) continue;
        Allocation made = {.free = allocators[i].free, .size = (size_t)number(arguments[1]) * MIB};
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
    return last->free(state, last);
}

COMMAND(free_unknown) { return driver.cuMemFree(0x7000dead0000); }

const Command memory_commands[] = {{"allocate", 2, allocate}, {"free", 0, release}, {"free-unknown", 0, free_unknown}, {0}};
