/* Threads that launch, copy, capture, allocate and free at random, and check every byte. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api.h"

enum { SLOTS = 5, MOST_THREADS = 16, THREAD_LOCAL = 1, RELAXED = 2 };

static atomic_int stop;
static atomic_long steps;

typedef struct {
    Buffer buffer;
    /* A graph that mixes a value into the buffer's first word, and copies that to its second. */
    Handle executable;
} Slot;

static void fill_slot(Slot *slot, Handle stream, uint64_t *random) {
    size_t size = 16 + next(random) % (next(random) % 4 ? 40000 : 3 * MIB);
    MUST(allocate(&slot->buffer, next(random) % KINDS, size, stream, random));
}

static void capture(Slot *slot, Handle stream, uint64_t *random) {
    Handle graph;
    int mode = next(random) % 2 ? RELAXED : THREAD_LOCAL;
    MUST(cuStreamBeginCapture_v2(stream, mode));
    launch_mix(&slot->buffer, 0, 7, stream);
    if (mode == RELAXED) {
        Address scratch;
        MUST(cuMemAlloc_v2(&scratch, 1 + next(random) % (2 * MIB)));
        MUST(cuMemFree_v2(scratch));
    }
    MUST(cuMemcpyDtoDAsync_v2(slot->buffer.address + 8, slot->buffer.address, 8, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&slot->executable, graph, 0));
    MUST(cuGraphDestroy(graph));
}

static void empty_slot(Slot *slot, Handle stream) {
    if (slot->executable) MUST(cuGraphExecDestroy(slot->executable));
    slot->executable = NULL;
    release(&slot->buffer, stream);
}

static void step(Slot *slots, Handle stream, uint64_t *random) {
    Slot *slot = &slots[next(random) % SLOTS];
    Buffer *buffer = &slot->buffer, *other = &slots[next(random) % SLOTS].buffer;
    uint64_t value = next(random);
    size_t offset = next(random) % (buffer->size / 8) * 8, length = 1 + next(random) % (buffer->size - offset);
    unsigned kind = 0;
    switch (next(random) % 10) {
    case 0:
        /* Half of them are freed with work still queued. */
        if (value % 2) verify(buffer, stream);
        empty_slot(slot, stream);
        fill_slot(slot, stream, random);
        break;
    case 1:
        MUST(cuMemsetD8Async(buffer->address + offset, value, length, stream));
        memset(buffer->expected + offset, (unsigned char)value, length);
        break;
    case 2:
        if (other == buffer) break;
        length = length < other->size ? length : other->size;
        MUST(cuMemcpyDtoDAsync_v2(buffer->address + offset, other->address, length, stream));
        memcpy(buffer->expected + offset, other->expected, length);
        break;
    case 3:
        if (!slot->executable) capture(slot, stream, random);
        MUST(cuGraphLaunch(slot->executable, stream));
        expect_mix(buffer, 0, 7);
        memcpy(buffer->expected + 8, buffer->expected, 8);
        break;
    case 4:
        MUST(cuStreamWriteValue32_v2(stream, buffer->address + offset, value, 0));
        memcpy(buffer->expected + offset, &value, 4);
        break;
    case 5:
        MUST(cuPointerGetAttribute(&kind, 2, buffer->address + offset));
        MUST(kind != 2);
        break;
    case 6:
        verify(buffer, stream);
        break;
    default:
        launch_mix(buffer, offset, value, stream);
        expect_mix(buffer, offset, value);
    }
}

static void *run(void *seed) {
    uint64_t random = (uintptr_t)seed;
    Slot slots[SLOTS] = {0};
    MUST(cuCtxSetCurrent(context));
    Handle stream = new_stream();
    for (int slot = 0; slot < SLOTS; slot++) fill_slot(&slots[slot], stream, &random);
    for (int own = 0; !stop || own < 200; own++, steps++) step(slots, stream, &random);
    for (int slot = 0; slot < SLOTS; slot++) {
        verify(&slots[slot].buffer, stream);
        empty_slot(&slots[slot], stream);
    }
    MUST(cuStreamSynchronize(stream));
    return NULL;
}

void run_random(uint64_t seed, int count) {
    pthread_t threads[MOST_THREADS];
    MUST(count > MOST_THREADS);
    for (int index = 0; index < count; index++) {
        MUST(pthread_create(&threads[index], NULL, run, (void *)(uintptr_t)(seed * MOST_THREADS + index)));
    }
    while (!is_told()) usleep(2000);
    stop = 1;
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
    printf("steps %ld\n", (long)steps);
}
