/* Each way to allocate and free, and the check of every byte. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

const Properties on_device = {.kind = 1, .location = 1};

uint64_t next(uint64_t *random) {
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    return *random >> 24;
}

static size_t in_pages(size_t size) { return (size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB); }

/* The first page is a mapping of its own, so that copies run across two. */
static int map(Address *address, size_t size) {
    size_t parts[] = {2 * MIB, in_pages(size) - 2 * MIB};
    uint64_t handles[2];
    for (int part = 0; part < 2 && parts[part]; part++) {
        int status = cuMemCreate(&handles[part], parts[part], &on_device, 0);
        if (status && part) MUST(cuMemRelease(handles[0]));
        if (status) return status;
    }
    MUST(cuMemAddressReserve(address, in_pages(size), 0, 0, 0));
    for (int part = 0; part < 2 && parts[part]; part++) {
        MUST(cuMemMap(*address + part * parts[0], parts[part], 0, handles[part], 0));
        MUST(cuMemRelease(handles[part]));
    }
    return cuMemSetAccess(*address, in_pages(size), (int[]){1, 0, 3}, 1);
}

int allocate(Buffer *buffer, enum Kind kind, size_t size, Handle stream, uint64_t *random) {
    Address address = 0;
    size_t pitch = size;
    int status = kind == PLAIN     ? cuMemAlloc_v2(&address, size)
                 : kind == PITCHED ? cuMemAllocPitch_v2(&address, &pitch, (size + 3) / 4, 4, 8)
                 : kind == ASYNC   ? cuMemAllocAsync(&address, size, stream)
                 : kind == POOL    ? cuMemAllocFromPoolAsync(&address, size, pool, stream)
                                   : map(&address, size);
    if (status) return status;
    size = kind == PITCHED ? 4 * pitch : size;
    *buffer = (Buffer){kind, address, size, malloc(size + 8)};
    for (size_t at = 0; at < size; at += 8) {
        next(random);
        memcpy(buffer->expected + at, random, 8);
    }
    return cuMemcpyHtoDAsync_v2(address, buffer->expected, size, stream);
}

void release(Buffer *buffer, Handle stream) {
    if (buffer->kind == MAPPED) {
        MUST(cuStreamSynchronize(stream));
        MUST(cuMemUnmap(buffer->address, in_pages(buffer->size)));
        MUST(cuMemAddressFree(buffer->address, in_pages(buffer->size)));
    } else {
        MUST(buffer->kind < ASYNC ? cuMemFree_v2(buffer->address) : cuMemFreeAsync(buffer->address, stream));
    }
    free(buffer->expected);
    *buffer = (Buffer){0};
}

void expect_mix(Buffer *buffer, size_t offset, uint64_t value) {
    uint64_t word;
    memcpy(&word, buffer->expected + offset, 8);
    word = word * 31 + value;
    memcpy(buffer->expected + offset, &word, 8);
}

void verify(const Buffer *buffer, Handle stream) {
    unsigned char *found = malloc(buffer->size);
    MUST(cuMemcpyDtoHAsync_v2(found, buffer->address, buffer->size, stream));
    MUST(cuStreamSynchronize(stream));
    if (memcmp(found, buffer->expected, buffer->size)) {
        fprintf(stderr, "a buffer of kind %d and %zu bytes is wrong\n", buffer->kind, buffer->size);
        exit(71);
    }
    free(found);
}
