/* Commands that copy by the newer calls of the driver, each between the first two blocks of the latest allocation. */
#include <string.h>

#include "workload.h"

enum { BYTES = 1024, POINTER = 1, STREAM_ORDER = 1, SNAPPY = 2 };

static int with_attributes(Address to, Address from, Handle stream) {
    unsigned attributes[6] = {STREAM_ORDER};
    return LATE_Z(cuMemcpyWithAttributesAsync, 13020, Address, Address, size_t, void *, Handle)(to, from, BYTES, attributes, stream);
}

static int in_layers(Address to, Address from, Handle stream) {
    struct {
        struct {
            unsigned kind;
            Address address;
            size_t pitch, height;
            unsigned location[2];
        } from, to;
        size_t extent[3];
        unsigned order, flags;
    } copy = {{.kind = POINTER, .address = from}, {.kind = POINTER, .address = to}, {BYTES / 8, 4, 2}, STREAM_ORDER, 0};
    return LATE_Z(cuMemcpy3DWithAttributesAsync, 13020, void *, uint64_t, Handle)(&copy, 0, stream);
}

static int over_fabric(Address to, Address from, Handle stream) {
    struct {
        struct {
            unsigned kind;
            Address address;
            unsigned location[2];
        } from, to;
        size_t size;
        unsigned flags;
    } copy = {{.kind = POINTER, .address = from}, {.kind = POINTER, .address = to}, BYTES, 0};
    return LATE_Z(cuFabricCpyBatchAsync, 13050, size_t, void *, uint64_t, Handle)(1, &copy, 0, stream);
}

/* The count of bytes written goes in the third block. */
static int decompress(Address to, Address from, Handle stream) {
    struct {
        size_t input_size, output_size;
        Address written, input, output;
        unsigned algorithm, reserved[5];
    } copy = {BYTES, BYTES, to + BYTES, from, to, SNAPPY, {0}};
    return LATE_Z(cuMemBatchDecompressAsync, 12060, void *, size_t, unsigned, size_t *, Handle)(&copy, 1, 0, NULL, stream);
}

static const struct {
    const char *name;
    int (*copy)(Address to, Address from, Handle stream);
} calls[] = {{"attributes", with_attributes}, {"layers", in_layers}, {"fabric", over_fabric}, {"decompress", decompress}};

COMMAND(copy_by) {
    Address base = latest(state)->address;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (!strcmp(calls[i].name, arguments[0])) return calls[i].copy(base + BYTES, base, lane(state)->stream);
    fail("there is no copy `%s`", arguments[0]);
}

const Command copy_commands[] = {
    {"copy-by", 1, copy_by},
    {0},
};
